#include "adapters/controller.h"

#include "adapters/reconciler.h"
#include "kube/campaign.h"

namespace drover::adapters {

struct Controller::Parts {
  Parts(kube::Manager& its_manager, discovery::ReplicaRoster& roster, Metrics& all, Options options)
      : manager(&its_manager),
        routers(&roster),
        scheduler(options.scheduler),
        metrics(all.registry()),
        campaign(*manager, all, {roster.ns(), "drover-adapters"}, options.lease_duration) {}

  static Task<> lead(const Surroundings& around) {
    Reconciler reconciler(around);
    co_await reconciler.run();
  }

  Task<> lead_when_elected() {
    auto& adapters = manager->optional_informer<api::ModelAdapter>();
    // Where there can be no adapters, nothing else is watched for their sake.
    while (!adapters.synced() || adapters.absent() || adapters.forbidden())
      co_await adapters.state_changed().wait();
    const kube::Scope ours{.labels = fmt::format("{}={}", slice_manager_label, slice_manager)};
    const Surroundings around{*manager,
                              *routers,
                              metrics,
                              adapters,
                              manager->informer<api::Pod>(),
                              manager->informer<api::InferencePool>(),
                              manager->optional_informer<api::Service>(),
                              manager->optional_informer<AdapterSlice>(ours),
                              scheduler};
    co_await manager->wait_synced();
    co_await campaign.run([&] { return lead(around); });
  }

  kube::Manager* manager;
  discovery::ReplicaRoster* routers;
  Scheduler scheduler;
  AdapterMetrics metrics;
  kube::Campaign campaign;
  TaskGroup task;
};

Controller::Controller(kube::Manager& manager, discovery::ReplicaRoster& routers, Metrics& metrics,
                       Options options)
    : parts_(std::make_unique<Parts>(manager, routers, metrics, options)) {
  parts_->task.spawn(parts_->lead_when_elected());
}

Controller::~Controller() = default;

Task<> Controller::resign() {
  parts_->task.cancel();
  return parts_->campaign.release();
}

}  // namespace drover::adapters
