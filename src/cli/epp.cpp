#include "cli/commands.h"
#include "cli/epp_flags.h"
#include "cli/fixed_pool.h"
#include "kube/access_guard.h"
#include "pools/controllers.h"

namespace drover::cli {
namespace {

// Of a pool that has no name of its own.
constexpr std::string_view unnamed_pool = "endpoints";

struct Ports {
  net::Listener grpc;
  net::Listener health;
  net::Listener metrics;
};

Result<Ports> open_ports(const EppFlags& flags) {
  const auto open = [&](std::uint16_t port, const std::string& flag) {
    return open_default_port({flags.host, port}, *flags.command->get_option(flag));
  };
  auto grpc = net::Listener::open({flags.host, flags.grpc_port});
  if (!grpc) return wrap(grpc.error(), "--grpc-port");
  auto health = open(flags.health_port, "--grpc-health-port");
  if (!health) return Failure(health.error());
  auto metrics = open(flags.metrics_port, "--metrics-port");
  if (!metrics) return Failure(metrics.error());
  return Ports{std::move(*grpc), std::move(*health), std::move(*metrics)};
}

Result<picker::Picker*> start_picker(const EppFlags& flags, Router& router, TaskGroup& tasks,
                                     const Router::Guard& guard = {}) {
  auto ports = open_ports(flags);
  if (!ports) return Failure(ports.error());
  net::ServerOptions status;
  if (const std::filesystem::path folder = flags.metrics_certificates; !folder.empty()) {
    const auto source =
        follow_certificate(std::make_shared<net::ReloadingCertificate>(
                               folder / "tls.crt", folder / "tls.key", net::TlsServerOptions(),
                               flags.metrics_client_authority),
                           tasks);
    if (!source) return wrap(source.error(), "--metrics-cert-dir");
    status.tls = *source;
  }
  const Router::Addresses addresses{.picker = ports->grpc.address().text(),
                                    .health = ports->health.address().text()};
  auto picker = flags.picker.open(router, std::move(ports->grpc), tasks);
  if (!picker) return picker;
  (*picker)->serve_health(std::move(ports->health));
  const auto started = router.start(std::move(ports->metrics), addresses, std::move(status), guard);
  if (!started) return Failure(started.error());
  return picker;
}

Task<Result<>> pick_without_cluster(const EppFlags& flags, discovery::RouterConfig config) {
  if (flags.elect_leader) co_return fail("--ha-enable-leader-election needs a pool in Kubernetes");
  if (flags.metrics_auth && flags.command->count("--metrics-endpoint-auth") > 0)
    co_return fail("--metrics-endpoint-auth needs a pool in Kubernetes");
  const discovery::PoolScope& scope = flags.cluster.feed.scope;
  const auto pool =
      FixedPool::read(flags.endpoints, config.endpoints_file, {.ns = scope.ns, .name = scope.name});
  if (!pool) co_return Failure(pool.error());
  Router router(flags.router, std::move(config), {});
  TaskGroup tasks;
  if (const auto picker = start_picker(flags, router, tasks); !picker)
    co_return Failure(picker.error());
  tasks.spawn(pool->feed(router.directory()));
  co_await router.until_signal();
  co_return co_await router.drain();
}

// A deposed leader has nothing to undo, so it stands again.
Task<> lead_when_elected(kube::LeaderElection& election, picker::Picker& picker) {
  while (true) {
    picker.set_leading(false);
    co_await election.acquire();
    picker.set_leading(true);
    const Error why = co_await election.hold();
    log::warn("no longer the leader", {{"error", why.message}});
  }
}

Task<Result<>> pick_on_cluster(const EppFlags& flags, discovery::RouterConfig config) {
  auto access =
      kube::load_config({.kubeconfig = flags.cluster.kubeconfig, .context = flags.cluster.context});
  if (!access) co_return Failure(access.error());
  const auto client = kube::Client::create(std::move(*access));
  if (!client) co_return Failure(client.error());
  kube::AccessGuard reviews(**client, "/metrics");
  Router::Guard guard;
  if (flags.metrics_auth)
    guard = [&](net::Handler open) { return reviews.protect(std::move(open)); };

  Router router(flags.router, std::move(config), {});
  TaskGroup certificates;
  const auto picker = start_picker(flags, router, certificates, guard);
  if (!picker) co_return Failure(picker.error());

  const discovery::PoolScope& scope = flags.cluster.feed.scope;
  ClusterLink link(**client, router, flags.cluster, flags.lease_namespace, std::nullopt);
  if (flags.selector.empty()) pools::add_controllers(link.manager(), {.scope = scope});
  kube::LeaderElection election(
      **client, kube::unique_identity(),
      {.lease = {scope.ns, fmt::format("epp-{}-{}.llm-d.ai", scope.ns, scope.name)}});
  TaskGroup candidacy;
  if (flags.elect_leader) candidacy.spawn(lead_when_elected(election, **picker));
  TaskGroup tasks;
  tasks.spawn(link.open_directory());
  tasks.spawn(link.follow());

  co_await router.until_signal();
  candidacy.cancel();
  if (election.leading()) co_await with_deadline(now() + 2s, election.release());
  co_return co_await link.leave();
}

Task<Result<>> pick(EppFlags& flags) {
  if (auto settled = flags.settle(); !settled) co_return settled;
  auto config = flags.router.routing.resolve();
  if (!config) co_return Failure(config.error());
  if (auto adjusted = flags.adjust(config->scraping); !adjusted) co_return adjusted;

  const bool fixed = !flags.endpoints.empty() || config->endpoints_file;
  discovery::PoolScope& scope = flags.cluster.feed.scope;
  if (scope.name.empty() && !fixed && flags.selector.empty())
    co_return fail(
        "give --pool-name, --endpoint-selector, --endpoints or a config with file-discovery");
  if (scope.name.empty()) scope.name = unnamed_pool;
  flags.picker.options.pool = fmt::format("{}/{}", scope.ns, scope.name);
  if (fixed) co_return co_await pick_without_cluster(flags, std::move(*config));
  co_return co_await pick_on_cluster(flags, std::move(*config));
}

}  // namespace

void add_epp_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<EppFlags>();
  CLI::App& command = add_command(app, chosen, "epp",
                                  "Pick endpoints for an Envoy gateway, in place of llm-d's picker",
                                  "drover epp --pool-name qwen --pool-namespace team-a", [flags] {
                                    const Loop loop;
                                    return block_on(pick(*flags));
                                  });
  flags->add_to(command);
}

}  // namespace drover::cli
