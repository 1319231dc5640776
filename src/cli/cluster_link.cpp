#include "cli/cluster_link.h"

#include <CLI/ExtraValidators.hpp>

#include "cli/flags.h"

namespace drover::cli {

void LinkFlags::add_to(CLI::App& command) {
  const auto at_least_a_second = [](const std::string& text) {
    return parse_duration(text).value_or(1s) < 1s ? "it must be at least 1s" : "";
  };
  const std::vector flags{
      command
          .add_option("--kubeconfig", kubeconfig,
                      "By default $KUBECONFIG, the pod's account, or ~/.kube/config")
          ->type_name("FILE"),
      command.add_option("--context", context, "The kubeconfig's context, if not its current one"),
      add_duration(command, "--lease-duration", lease_duration,
                   "How long others wait for this replica before they count it dead")
          ->check(at_least_a_second),
      add_duration(command, "--adapter-timeout", feed.adapter_timeout,
                   "How long a request may wait for its adapter to be loaded"),
      command
          .add_option("--llm-server-port", feed.llm_server_port,
                      "The port of an LLMServerPool's pods")
          ->check(CLI::Range(1, 65535))};
  for (CLI::Option* flag : flags) flag->group("KUBERNETES");
}

ClusterLink::ClusterLink(kube::Client& client, Router& router, const LinkFlags& flags,
                         const std::string& ns, std::optional<net::HostPort> picker)
    : router_(&router), manager_(client), roster_(manager_, ns) {
  if (!router.has_door()) {
    // Or a rollout would replace working controllers with ones that cannot read the cluster.
    router.ready_without_doors = [this]() -> Result<> {
      if (manager_.synced()) return {};
      return fail("the cluster has not been read yet; the log says why");
    };
    return;
  }
  discovery::ReplicaLease& lease = lease_.emplace(
      manager_, feed_.emplace(manager_, router.directory(), flags.feed), router.balancer(),
      discovery::ReplicaLease::Options{ns, std::move(picker), flags.lease_duration,
                                       router.contact()});
  router.on_table = [&lease](const routing::RouteTable& table) { lease.track(table); };
  roster_changes_ =
      roster_.on_change([this, &lease] { lease.set_contention(roster_.has_waiters_for_a_wake()); });
}

ClusterLink::~ClusterLink() {
  router_->on_table = nullptr;
  router_->ready_without_doors = nullptr;
}

Task<> ClusterLink::follow() { return manager_.run(); }

Task<> ClusterLink::open_directory() {
  if (feed_) co_await feed_->wait_synced();
  router_->directory().open();
}

Task<Result<>> ClusterLink::leave() {
  if (lease_) lease_->withdraw_picker();
  const Result<> drained = co_await router_->drain();
  // With requests still running, a drain must not count as finished before this process is gone.
  if (drained && lease_) co_await lease_->leave();
  co_await with_deadline(now() + 1s, manager_.events().flush());
  co_return drained;
}

}  // namespace drover::cli
