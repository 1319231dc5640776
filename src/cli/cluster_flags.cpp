#include "cli/cluster_flags.h"

#include "base/files.h"
#include "base/text.h"
#include "local/folder.h"

namespace drover::cli {
namespace {

// Nothing unless a one-machine cluster is ready there.
std::optional<serve::Cluster> cluster_running_in(const std::filesystem::path& dir) {
  const auto folder = local::Folder::at(dir);
  const auto supervisor = folder ? folder->supervisor() : std::nullopt;
  const auto status = supervisor ? folder->status() : std::nullopt;
  if (!supervisor || !status || !status->ready) return std::nullopt;
  const auto config = kube::load_config({.kubeconfig = folder->kubeconfig()});
  if (!config) return std::nullopt;

  const std::filesystem::path process = fmt::format("/proc/{}", *supervisor);
  std::error_code ignored;
  std::string path = std::filesystem::read_symlink(process / "exe", ignored).parent_path();
  const std::string variables = read_file(process / "environ").value_or("");
  for (const std::string_view variable : split(variables, '\0')) {
    if (variable.starts_with("PATH=")) path += fmt::format(":{}", variable.substr(5));
  }
  return serve::Cluster{*config, status->gateway, path};
}

}  // namespace

Result<std::filesystem::path> cluster_dir(const std::string& given) {
  if (!given.empty()) return given;
  if (const auto state = environment_variable("XDG_STATE_HOME")) return *state + "/drover/cluster";
  if (const auto home = environment_variable("HOME")) return *home + "/.local/state/drover/cluster";
  return fail("HOME is not set: name the cluster's folder with --dir");
}

void ClusterFlags::add_to(CLI::App& command) {
  CLI::Option* folder = command.add_option("--dir", dir, "A one-machine cluster's folder");
  command
      .add_option("--kubeconfig", sources.kubeconfig,
                  "By default $KUBECONFIG, a running one-machine cluster, or ~/.kube/config")
      ->default_str("")
      ->excludes(folder);
  command.add_option("--context", sources.context, "Of the kubeconfig")->excludes(folder);
}

Result<serve::Cluster> ClusterFlags::find() const {
  if (!dir.empty()) {
    if (auto running = cluster_running_in(dir)) return std::move(*running);
    return fail("no cluster is running in {0}: start it with `drover up --dir {0}`", dir);
  }
  const std::filesystem::path named = !sources.kubeconfig.empty()
                                          ? sources.kubeconfig.native()
                                          : environment_variable("KUBECONFIG").value_or("");
  const auto running =
      cluster_running_in(named.empty() ? cluster_dir("").value_or("")
                                       : std::filesystem::absolute(named).parent_path());
  if (running && named.empty() && sources.context.empty()) return *running;

  const auto config = kube::load_config(sources);
  if (!config && config.error().cause == Cause::not_found && named.empty()) {
    return fail("there is no cluster: start one with `drover up`, or give --kubeconfig or --dir");
  }
  if (!config) return Failure(config.error());
  if (!running || running->config.server.address != config->server.address) {
    return serve::Cluster{*config};
  }
  return serve::Cluster{*config, running->gateway, running->search_path};
}

}  // namespace drover::cli
