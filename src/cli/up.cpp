#include <cstdio>
#include <cstdlib>
#include <memory>

#include <boost/json.hpp>

#include "base/async.h"
#include "base/files.h"
#include "base/log.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "local/agent.h"
#include "local/cluster.h"
#include "local/keeper.h"

namespace drover::cli {
namespace {

struct UpFlags {
  std::string dir;
  std::string listen;
  std::vector<std::string> components;
  std::vector<std::string> nodes;
  std::string catalog;
  bool allow_online = false;
  bool allow_code = false;
  bool foreground = false;
  std::string output = "text";
};

void add_dir_flag(CLI::App& command, std::string& dir) {
  command.add_option("--dir", dir,
                     "The cluster's folder (default: drover/cluster in $XDG_STATE_HOME, which is "
                     "~/.local/state)");
}

Result<local::ClusterOptions> cluster_options(const UpFlags& flags) {
  const auto dir = cluster_dir(flags.dir);
  if (!dir) return Failure(dir.error());
  local::ClusterOptions options{.dir = *dir,
                                .program = std::filesystem::read_symlink("/proc/self/exe"),
                                .components = flags.components,
                                .nodes = flags.nodes,
                                .allow_online = flags.allow_online,
                                .allow_code = flags.allow_code};
  if (options.runs_drover() && std::ranges::contains(options.components, "none")) {
    return fail("--components: none cannot be combined with others");
  }
  if (!flags.catalog.empty()) options.catalog = std::filesystem::absolute(flags.catalog);
  if (!flags.listen.empty()) {
    const auto address = net::HostPort::parse(flags.listen);
    if (!address) return wrap(address.error(), "--listen");
    options.listen = *address;
  }
  return options;
}

void print_cluster(const local::Folder& folder, const local::ClusterStatus& status, bool as_json) {
  if (as_json) {
    const auto or_null = [](const std::string& url) {
      return url.empty() ? boost::json::value() : boost::json::value(url);
    };
    const boost::json::object report{{"gateway", or_null(status.gateway)},
                                     {"metrics", or_null(status.metrics)},
                                     {"console", or_null(status.console)},
                                     {"kubeconfig", folder.kubeconfig().native()},
                                     {"dir", folder.root().native()}};
    fmt::print("{}\n", boost::json::serialize(report));
  } else {
    fmt::print("The cluster is ready.\n");
    if (!status.gateway.empty()) fmt::print("  Gateway     {}\n", status.gateway);
    if (!status.console.empty()) fmt::print("  Console     {}\n", status.console);
    if (!status.metrics.empty()) fmt::print("  Metrics     {}\n", status.metrics);
    fmt::print("  Kubeconfig  {}\n", folder.kubeconfig().native());
  }
  std::ignore = std::fflush(stdout);
}

Result<> bring_up(const UpFlags& flags) {
  const auto options = cluster_options(flags);
  if (!options) return Failure(options.error());
  Loop loop;
  const auto start = flags.foreground ? local::up_in_foreground : local::up_in_background;
  return block_on(start(*options, [&](const auto& folder, const auto& status) {
    print_cluster(folder, status, flags.output == "json");
  }));
}

Result<> bring_down(const std::string& given_dir) {
  const auto dir = cluster_dir(given_dir);
  if (!dir) return Failure(dir.error());
  Loop loop;
  return block_on(local::down(*dir)).transform([&](bool was_running) {
    fmt::print("{} {}.\n", was_running ? "Stopped the cluster in" : "No cluster is running in",
               dir->native());
  });
}

// What the cluster runs of this binary. An empty group keeps them out of --help.
void add_internal_commands(CLI::App& app, Action& chosen) {
  struct AgentFlags {
    std::string dir;
    std::uint16_t port = 0;
    std::string catalog;
  };
  const auto flags = std::make_shared<AgentFlags>();
  CLI::App& agent =
      add_command(app, chosen, "node-agent", "Run a cluster's pods; `up` starts it",
                  "drover node-agent --dir ./cluster --port 10250", [flags] {
                    const log::Writer writer(log::Level::info, log::Format::text);
                    Loop loop;
                    return block_on(local::run_node_agent(flags->dir, flags->port, flags->catalog));
                  });
  agent.group("");
  agent.add_option("--dir", flags->dir, "The cluster's folder")->required();
  agent.add_option("--port", flags->port, "Where the API server asks for logs")->required();
  agent.add_option("--catalog", flags->catalog, "What the simulated provider sells");

  const auto keep = []() -> Result<> { std::_Exit(local::run_keeper()); };
  add_command(app, chosen, "keep", "Watch over one container; the node agent starts it",
              "drover keep", keep)
      .group("");
}

}  // namespace

void add_cluster_commands(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<UpFlags>();
  CLI::App& up = add_command(
      app, chosen, "up", "Start a Kubernetes cluster with Drover on this machine",
      "drover up --dir ./cluster && kubectl --kubeconfig ./cluster/kubeconfig get nodes",
      [flags] { return bring_up(*flags); });
  add_dir_flag(up, flags->dir);
  up.add_option(
      "--listen", flags->listen,
      "The gateway's HOST:PORT (default: its last port, else 127.0.0.1:8080, else a free one)");
  up.add_option("--components", flags->components, "Drover's components, or none (default: all)")
      ->delimiter(',')
      ->default_str("");
  up.add_option("--node", flags->nodes,
                "A simulated node, such as gpu-a,gpus=2,label=zone=a,taint=gpu:NoSchedule; also "
                "takes cpu= and memory=")
      ->default_str("");
  up.add_option("--catalog", flags->catalog,
                "Instance types and prices: turns on managed capacity, with simulated machines")
      ->type_name("FILE");
  up.add_flag("--allow-online", flags->allow_online,
              "Let evaluations that ask for it download tasks and their data");
  up.add_flag("--allow-code", flags->allow_code,
              "Let evaluations that ask for it run downloaded code, as you");
  up.add_flag("--foreground", flags->foreground, "Stay until Ctrl-C, then stop the cluster");
  add_output(up, flags->output);

  CLI::App& down =
      add_command(app, chosen, "down", "Stop that cluster, and keep its objects",
                  "drover down --dir ./cluster", [flags] { return bring_down(flags->dir); });
  add_dir_flag(down, flags->dir);
  add_internal_commands(app, chosen);
}

}  // namespace drover::cli
