#include "api/crds.h"

#include <unistd.h>

#include <memory>

#include <CLI/CLI.hpp>
#include <boost/json/serialize.hpp>

#include "api/crd_install.h"
#include "api/karpenter.h"
#include "base/async.h"
#include "base/files.h"
#include "base/yaml.h"
#include "cli/commands.h"
#include "kube/json_text.h"

namespace drover::cli {
namespace {

struct CrdsFlags {
  std::string format = "yaml";
  bool karpenter = false;
  bool install = false;
  std::vector<std::string> skipped_groups;
  kube::ConfigSources cluster;
};

std::string crds_as_yaml(const std::vector<boost::json::value>& crds) {
  std::string text;
  for (const auto& crd : crds) text += "---\n" + yaml::format(crd);
  return text;
}

std::string crds_as_json(const std::vector<boost::json::value>& crds) {
  boost::json::object list{{"apiVersion", "v1"}, {"kind", "List"}};
  list["items"] = boost::json::array(crds.begin(), crds.end());
  return boost::json::serialize(list) + '\n';
}

Result<std::vector<boost::json::value>> chosen_crds(const CrdsFlags& flags) {
  auto crds = flags.karpenter ? api::karpenter_crds() : api::all_crds();
  const auto group_of = [](const auto& crd) { return kube::string_at(crd, "/spec/group"); };
  for (const std::string& group : flags.skipped_groups) {
    if (!std::ranges::contains(crds, group, group_of))
      return fail("--skip-groups: no CRD is in the group {:?}", group);
  }
  std::erase_if(crds, [&](const auto& crd) {
    return std::ranges::contains(flags.skipped_groups, group_of(crd));
  });
  for (auto& crd : crds) crd = api::with_our_version(std::move(crd));
  return crds;
}

// In the order of api::CrdFate: a word for programs, and what people are told besides.
constexpr std::pair<std::string_view, std::string_view> crd_fates[] = {
    {"installed", ""},
    {"upgraded", ""},
    {"unchanged", ""},
    {"foreign", ": kept, since Drover did not define it"},
    {"newer", ": kept, since a later Drover defined it"}};

Task<Result<>> install_crds(const CrdsFlags& flags, std::vector<boost::json::value> crds) {
  const auto client = kube::load_config(flags.cluster).and_then([](kube::Config config) {
    return kube::Client::create(std::move(config), {.field_manager = "drover-crds"});
  });
  if (!client) co_return Failure(client.error());
  boost::json::object report;
  for (const boost::json::value& crd : crds) {
    const auto fate = co_await api::install_unless_foreign(**client, crd);
    if (!fate) co_return Failure(fate.error());
    const std::string_view name = kube::string_at(crd, "/metadata/name");
    const auto& [word, why] = crd_fates[std::to_underlying(*fate)];
    report[name] = word;
    if (flags.format != "json") fmt::print("{} {}{}\n", name, word, why);
  }
  if (flags.format == "json") fmt::print("{}\n", boost::json::serialize(report));
  co_return {};
}

Result<> print_or_install_crds(const CrdsFlags& flags) {
  auto crds = chosen_crds(flags);
  if (!crds) return Failure(crds.error());
  if (!flags.install)
    return write_all(STDOUT_FILENO,
                     flags.format == "json" ? crds_as_json(*crds) : crds_as_yaml(*crds));
  const Loop loop;
  return block_on(install_crds(flags, std::move(*crds)));
}

}  // namespace

void add_crds_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<CrdsFlags>();
  CLI::App& command =
      add_command(app, chosen, "crds", "Print or install the CustomResourceDefinitions",
                  "drover crds --install", [flags] { return print_or_install_crds(*flags); });
  command.add_option("-o,--output", flags->format, "The format")
      ->check(CLI::IsMember({"yaml", "json"}));
  command.add_flag("--karpenter", flags->karpenter,
                   "Print NodePool's and NodeClaim's instead, for a cluster with no Karpenter");
  command.add_option("--skip-groups", flags->skipped_groups, "API groups to leave out")
      ->delimiter(',')
      ->default_str("");
  CLI::Option* install =
      command.add_flag("--install", flags->install,
                       "Install those that are missing, and upgrade those that Drover defined");
  command
      .add_option("--kubeconfig", flags->cluster.kubeconfig,
                  "By default $KUBECONFIG, the pod's account, or ~/.kube/config")
      ->type_name("FILE")
      ->default_str("")
      ->needs(install);
  command.add_option("--context", flags->cluster.context, "Of the kubeconfig")->needs(install);
}

}  // namespace drover::cli
