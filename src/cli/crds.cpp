#include "api/crds.h"

#include <unistd.h>

#include <memory>

#include <CLI/CLI.hpp>
#include <boost/json/serialize.hpp>

#include "base/files.h"
#include "base/yaml.h"
#include "cli/commands.h"

namespace drover::cli {
namespace {

std::string crds_as_yaml() {
  std::string text;
  for (const auto& crd : api::all_crds()) text += "---\n" + yaml::format(crd);
  return text;
}

std::string crds_as_json() {
  boost::json::object list{{"apiVersion", "v1"}, {"kind", "List"}};
  boost::json::array& items = list["items"].emplace_array();
  for (auto& crd : api::all_crds()) items.push_back(std::move(crd));
  return boost::json::serialize(list) + '\n';
}

}  // namespace

void add_crds_command(CLI::App& app, Action& chosen) {
  const auto format = std::make_shared<std::string>("yaml");
  add_command(app, chosen, "crds", "Print the CustomResourceDefinitions",
              "drover crds | kubectl apply --server-side -f -",
              [format] {
                return write_all(STDOUT_FILENO,
                                 *format == "json" ? crds_as_json() : crds_as_yaml());
              })
      .add_option("-o,--output", *format, "The format")
      ->check(CLI::IsMember({"yaml", "json"}));
}

}  // namespace drover::cli
