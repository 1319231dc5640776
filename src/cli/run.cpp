#include <CLI/ExtraValidators.hpp>

#include "actuation/controller.h"
#include "adapters/controller.h"
#include "cli/actuation_flags.h"
#include "cli/capacity_flags.h"
#include "cli/cluster_link.h"
#include "cli/commands.h"
#include "cli/console_flags.h"
#include "cli/evaluation_flags.h"
#include "cli/flags.h"
#include "cli/gateway_flags.h"
#include "cli/model_flags.h"
#include "cli/picker_flags.h"
#include "cli/spare_memory.h"
#include "discovery/claim_store.h"
#include "evaluation/controller.h"
#include "evaluation/gate/gate.h"
#include "gateway/key_source.h"
#include "pools/controllers.h"

namespace drover::cli {
namespace {

struct RunFlags {
  bool runs(std::string_view component) const {
    return std::ranges::contains(components, component);
  }

  RouterFlags router;
  GatewayFlags gateway;
  PickerFlags picker;
  LinkFlags cluster;
  ModelFlags models;
  CapacityFlags capacity;
  ActuationFlags actuation;
  EvaluationFlags evaluation;
  ConsoleFlags console;
  net::HostPort picker_listen{default_host(), 9002};
  const CLI::Option* picker_flag = nullptr;
  std::string ns;
  std::vector<std::string> components{"gateway", "picker",    "pools",      "adapters",
                                      "models",  "actuation", "evaluation", "console"};
  std::string adapter_scheduler = "leastAdapters";
  std::vector<std::string> bare_names{"default"};
  std::string keys_secret;
  bool keys_optional = false;
  bool without_pools = false;
};

routing::BareNamePolicy bare_name_policy(const std::vector<std::string>& namespaces) {
  return {.everyone = std::ranges::contains(namespaces, "*"),
          .namespaces = {namespaces.begin(), namespaces.end()}};
}

Task<> discover(ClusterLink& link, std::string ns, discovery::Directory& directory) {
  discovery::ClaimStore claims(link.manager().client(), std::move(ns), directory);
  co_await claims.load();
  co_await link.open_directory();
  co_await claims.follow();
}

Task<> follow_api_keys(const RunFlags& flags, kube::Client& client, std::string ns,
                       gateway::Gateway& gateway) {
  if (flags.keys_secret.empty()) {
    gateway.set_keys(nullptr);
    co_return;
  }
  kube::Key secret{std::move(ns), flags.keys_secret};
  if (const auto parts = cut(flags.keys_secret, "/"))
    secret = {std::string(parts->first), std::string(parts->second)};
  co_await gateway::follow_keys(gateway::keys_in_secret(client, secret, flags.keys_optional),
                                gateway);
}

Result<net::HostPort> open_shared_picker(const RunFlags& flags, Router& router, TaskGroup& tasks) {
  auto listener = open_default_port(flags.picker_listen, *flags.picker_flag);
  if (!listener) return Failure(listener.error());
  net::HostPort address = listener->address();
  PickerFlags chosen = flags.picker;
  chosen.options.health_checking = true;
  return chosen.open(router, std::move(*listener), tasks).transform([&](auto*) { return address; });
}

Result<std::shared_ptr<console::Console>> open_console(const RunFlags& flags, Router& router,
                                                       const Router::Addresses& addresses,
                                                       ClusterLink& link) {
  if (!flags.runs("console")) return nullptr;
  return flags.console.open(
      {router, addresses.gateway, flags.evaluation.options.settings.gateway_url, &link});
}

template <class Component>
Task<> resign(std::optional<Component>& component) {
  if (component) co_await component->resign();
}

Task<Result<>> run_on_cluster(const RunFlags& flags) {
  auto routing = flags.router.routing.resolve();
  if (!routing) co_return Failure(routing.error());
  if (routing->endpoints_file) co_return fail("file-discovery is for `drover epp` and `route`");
  const auto scheduler = adapters::parse_scheduler(flags.adapter_scheduler);
  if (!scheduler) co_return wrap(scheduler.error(), "--model-adapter-scheduler-policy");
  auto buying = flags.capacity.resolve();
  if (!buying) co_return Failure(buying.error());
  const bool buys = flags.runs("capacity") || !flags.capacity.catalog.empty();
  auto serving = flags.models.resolve(buys);
  if (!serving) co_return Failure(serving.error());
  const auto binding = flags.actuation.resolve();
  if (!binding) co_return Failure(binding.error());
  if (auto fine = flags.evaluation.check().and_then([&] { return flags.console.check(); }); !fine)
    co_return fine;
  auto config =
      kube::load_config({.kubeconfig = flags.cluster.kubeconfig, .context = flags.cluster.context});
  if (!config) co_return Failure(config.error());
  const std::string ns = flags.ns.empty() ? config->ns : flags.ns;
  auto pod_logs = kube::make_transport(*config);
  if (!pod_logs) co_return Failure(pod_logs.error());
  auto job_logs = kube::make_transport(*config);
  if (!job_logs) co_return Failure(job_logs.error());
  const auto client = kube::Client::create(std::move(*config));
  if (!client) co_return Failure(client.error());

  Router router(flags.router, std::move(*routing),
                {.bare_names = bare_name_policy(flags.bare_names)});
  Router::Addresses addresses;
  TaskGroup doors;
  if (flags.runs("gateway")) {
    const auto gateway = flags.gateway.open(router, addresses);
    if (!gateway) co_return Failure(gateway.error());
    doors.spawn(follow_api_keys(flags, **client, ns, **gateway));
  }
  std::optional<net::HostPort> picker;
  if (flags.runs("picker")) {
    const auto address = open_shared_picker(flags, router, doors);
    if (!address) co_return Failure(address.error());
    addresses.picker = addresses.health = picker.emplace(*address).text();
  }
  if (auto started = flags.gateway.start(router, addresses); !started) co_return started;

  ClusterLink link(**client, router, flags.cluster, ns, picker);
  if (flags.runs("pools") || (picker && !flags.without_pools))
    pools::add_controllers(link.manager(), {.routers = &link.roster()});
  std::optional<adapters::Controller> adapters;
  if (flags.runs("adapters")) {
    adapters.emplace(link.manager(), link.roster(), router.metrics(),
                     adapters::Controller::Options{*scheduler, flags.cluster.lease_duration});
  }
  std::optional<models::Controller> models;
  if (flags.runs("models"))
    models.emplace(link.manager(), link.roster(), router.metrics(), flags.cluster.lease_duration,
                   std::move(*serving));
  std::optional<capacity::Controller> capacity;
  if (buys) {
    capacity.emplace(link.manager(), router.metrics(), ns, flags.cluster.lease_duration,
                     std::move(*buying));
  }
  std::optional<actuation::Controller> actuation;
  if (flags.runs("actuation")) {
    actuation.emplace(link.manager(), std::move(*pod_logs), link.roster(), router.metrics(),
                      flags.cluster.lease_duration, *binding);
  }
  std::optional<evaluation::Controller> evaluation;
  std::optional<gate::Gates> gates;
  if (flags.runs("evaluation")) {
    evaluation.emplace(
        link.manager(), std::move(*job_logs), router.metrics(), ns, flags.cluster.lease_duration,
        flags.evaluation.resolve({ns, flags.models.options.site.image, addresses.gateway}));
    gates.emplace(link.manager(), link.roster(), router.metrics(), flags.cluster.lease_duration);
  }
  const auto console = open_console(flags, router, addresses, link);
  if (!console) co_return Failure(console.error());
  TaskGroup tasks;
  if (router.has_door()) tasks.spawn(discover(link, ns, router.directory()));
  tasks.spawn(link.follow());
  tasks.spawn(return_spare_memory());
  co_await router.until_signal();
  // Requests that are being held still need their adapters loaded.
  const Result<> left = co_await link.leave();
  co_await resign(adapters);
  co_await resign(models);
  co_await resign(capacity);
  co_await resign(actuation);
  co_await resign(evaluation);
  co_await resign(gates);
  co_return left;
}

}  // namespace

void add_run_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<RunFlags>();
  CLI::App& command =
      add_command(app, chosen, "run", "Serve the models, pools and adapters of a cluster",
                  "drover run --kubeconfig ~/.kube/config --bare-names team-a,team-b", [flags] {
                    const Loop loop;
                    return block_on(run_on_cluster(*flags));
                  });
  command.add_option(
      "--namespace", flags->ns,
      "Where Drover's own Leases and Secret are; by default the context's or the pod's");
  command.add_option("--components", flags->components, "The parts to run")
      ->delimiter(',')
      ->check(CLI::IsMember({"gateway", "picker", "pools", "adapters", "models", "capacity",
                             "actuation", "evaluation", "console"}));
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
  command.add_option("--model-adapter-scheduler-policy", flags->adapter_scheduler,
                     "How pods are chosen for an adapter that names no scheduler");
  flags->cluster.add_to(command);
  flags->models.add_to(command);
  flags->capacity.add_to(command);
  flags->actuation.add_to(command);
  flags->evaluation.add_to(command);
  flags->console.add_to(command);
  flags->gateway.add_to(command, flags->router);
  flags->picker_flag =
      add_address(command, "--picker-listen", flags->picker_listen, "Where proxies reach ext_proc")
          ->group("PICKER");
  command
      .add_flag("--without-pools", flags->without_pools,
                "Keep `picker` from bringing the component `pools` with it")
      ->group("PICKER");
  flags->picker.add_to(command, flags->router);
}

}  // namespace drover::cli
