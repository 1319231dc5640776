#include <CLI/ExtraValidators.hpp>

#include "cli/commands.h"
#include "cli/router.h"
#include "discovery/claim_store.h"
#include "discovery/cluster_pools.h"
#include "gateway/key_source.h"
#include "kube/manager.h"

namespace drover::cli {
namespace {

struct RunFlags {
  RouterFlags router;
  std::string kubeconfig;
  std::string context;
  std::string ns;
  std::vector<std::string> components{"gateway"};
  std::vector<std::string> bare_names{"default"};
  std::string keys_secret;
  bool keys_optional = false;
};

routing::BareNamePolicy bare_name_policy(const std::vector<std::string>& namespaces) {
  return {.everyone = std::ranges::contains(namespaces, "*"),
          .namespaces = {namespaces.begin(), namespaces.end()}};
}

Task<> keep_informed(kube::Manager& manager) {
  if (const auto ended = co_await manager.run(); !ended) {
    log::error("stopped following the cluster", {{"error", ended.error().message}});
  }
}

Task<> discover(kube::Manager& manager, std::string ns, discovery::Directory& directory) {
  discovery::ClusterPools pools(manager.informer<api::InferencePool>(),
                                manager.informer<api::Pod>(), directory);
  discovery::ClaimStore claims(manager.client(), std::move(ns), directory);
  co_await claims.load();
  co_await manager.wait_synced();
  pools.flush();
  directory.open();
  co_await claims.follow();
}

Task<Result<>> run_on_cluster(const RunFlags& flags) {
  auto config = kube::load_config({.kubeconfig = flags.kubeconfig, .context = flags.context});
  if (!config) co_return Failure(config.error());
  const std::string ns = flags.ns.empty() ? config->ns : flags.ns;
  const auto client = kube::Client::create(std::move(*config));
  if (!client) co_return Failure(client.error());
  const auto started =
      Router::start(flags.router, {.bare_names = bare_name_policy(flags.bare_names)});
  if (!started) co_return Failure(started.error());
  Router& router = **started;

  kube::Manager manager(**client);
  TaskGroup tasks;
  tasks.spawn(discover(manager, ns, router.directory()));
  tasks.spawn(keep_informed(manager));
  if (flags.keys_secret.empty()) {
    router.gateway().set_keys(nullptr);
  } else {
    const auto [secret_ns, name] =
        cut(flags.keys_secret, "/")
            .value_or(std::pair<std::string_view, std::string_view>(ns, flags.keys_secret));
    tasks.spawn(gateway::follow_keys(
        gateway::keys_in_secret(**client, {std::string(secret_ns), std::string(name)},
                                flags.keys_optional),
        router.gateway()));
  }
  co_return co_await router.serve();
}

}  // namespace

void add_run_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<RunFlags>();
  CLI::App& command =
      add_command(app, chosen, "run", "Serve every InferencePool of a cluster",
                  "drover run --kubeconfig ~/.kube/config --bare-names team-a,team-b", [flags] {
                    const Loop loop;
                    return block_on(run_on_cluster(*flags));
                  });
  command
      .add_option("--kubeconfig", flags->kubeconfig,
                  "By default $KUBECONFIG, the pod's account, or ~/.kube/config")
      ->type_name("FILE");
  command.add_option("--context", flags->context,
                     "The kubeconfig's context, if not its current one");
  command.add_option(
      "--namespace", flags->ns,
      "Where Drover's own Lease and Secret are; by default the context's or the pod's");
  command.add_option("--components", flags->components, "The parts to run")
      ->delimiter(',')
      ->check(CLI::IsMember({"gateway"}));
  command
      .add_option(
          "--bare-names", flags->bare_names,
          "Namespaces whose models also answer without `namespace::` in front, or * for all")
      ->delimiter(',');
  CLI::Option* secret = command
                            .add_option("--api-keys-secret", flags->keys_secret,
                                        "Ask clients for a key in this Secret")
                            ->type_name("[NAMESPACE/]NAME");
  command
      .add_flag("--api-keys-optional", flags->keys_optional,
                "Ask for no key while that Secret does not exist")
      ->needs(secret);
  flags->router.add_to(command);
}

}  // namespace drover::cli
