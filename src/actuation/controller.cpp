#include "actuation/controller.h"

#include "actuation/term.h"
#include "api/pod.h"
#include "kube/campaign.h"

namespace drover::actuation {
namespace {

kube::Scope scope_of(const Options& options) {
  kube::Scope scope;
  for (const std::string& ns : options.skipped_namespaces)
    scope.fields += fmt::format("{}metadata.namespace!={}", scope.fields.empty() ? "" : ",", ns);
  return scope;
}

// Where nothing asks for it, there is no second watch of all pods, and no Lease.
Task<> until_needed(kube::Manager& manager, const Options& options) {
  const kube::Scope scope = scope_of(options);
  bool is_needed = false;
  Event found;
  const auto need = [&](const auto& /*before*/, const auto& /*after*/) {
    is_needed = true;
    found.notify_all();
  };
  const std::array subscriptions{
      manager.optional_informer<api::InferenceServerConfig>(scope).on_change(need),
      manager.optional_informer<api::LauncherConfig>(scope).on_change(need),
      manager.optional_informer<api::LauncherPopulationPolicy>(scope).on_change(need),
      manager.informer<api::Pod>().on_change([&](const auto& before, const auto& after) {
        if (after && role_of(after->metadata) != Role::none &&
            !std::ranges::contains(options.skipped_namespaces, after->metadata.ns))
          need(before, after);
      })};
  while (!is_needed) co_await found.wait();
}

}  // namespace

struct Controller::Parts {
  Task<> lead(const Surroundings& around) {
    const auto term = std::make_shared<Term>(around);
    present_term = term;
    co_await term->run();
  }

  Task<> lead_when_elected(kube::Manager& manager, discovery::ReplicaRoster& routers) {
    co_await until_needed(manager, options);
    const kube::Scope named{.fields = fmt::format("metadata.name={}", gpu_map_name)};
    kube::Informer<api::ConfigMap> gpu_maps(manager.client(), named);
    gpu_maps.make_optional();
    TaskGroup following;
    following.spawn(gpu_maps.run());
    const Surroundings around{manager.client(),
                              *logs,
                              manager.events(),
                              routers,
                              metrics,
                              options,
                              scope_of(options),
                              manager.optional_informer<api::Node>(),
                              gpu_maps,
                              manager.informer<api::InferenceServerConfig>(),
                              manager.informer<api::LauncherConfig>(),
                              manager.informer<api::LauncherPopulationPolicy>()};
    co_await manager.wait_synced();
    co_await gpu_maps.wait_synced();
    co_await campaign.run([&] { return lead(around); });
  }

  std::unique_ptr<kube::Transport> logs;
  Options options;
  ActuationMetrics metrics;
  kube::Campaign campaign;
  std::weak_ptr<Term> present_term;
  TaskGroup task;
};

Controller::Controller(kube::Manager& manager, std::unique_ptr<kube::Transport> logs,
                       discovery::ReplicaRoster& routers, Metrics& metrics, Duration lease,
                       Options options)
    : parts_(new Parts{std::move(logs),
                       std::move(options),
                       ActuationMetrics(metrics),
                       {manager, metrics, {routers.ns(), "drover-actuation"}, lease}}) {
  metrics.add_reader([weak = std::weak_ptr(parts_)](Metrics::Families& families) {
    const auto parts = weak.lock();
    if (const auto term = parts ? parts->present_term.lock() : nullptr) term->add_metrics(families);
  });
  parts_->task.spawn(parts_->lead_when_elected(manager, routers));
}

Controller::~Controller() = default;

Task<> Controller::resign() {
  parts_->task.cancel();
  return parts_->campaign.release();
}

}  // namespace drover::actuation
