#include "models/controller.h"

#include "kube/campaign.h"
#include "models/reconcilers.h"
#include "models/scaling/scaler.h"

namespace drover::models {

struct Controller::Parts {
  Task<> lead(Caches& caches) const {
    scaling::Scaler scaler(caches, *routers, *changes, options.scaling);
    Reconcilers reconcilers(caches, scaler, options);
    co_await race(reconcilers.run(), scaler.run());
  }

  Task<> lead_when_elected(kube::Manager& manager) {
    auto& services = manager.optional_informer<api::InferenceService>();
    manager.optional_informer<api::Playground>();  // So that the log says if it is forbidden.
    // Where there can be no models, nothing else is watched for their sake.
    while (!services.synced() || services.absent() || services.forbidden())
      co_await services.state_changed().wait();
    Caches caches(manager);
    co_await caches.wait_synced();
    co_await campaign.run([&] { return lead(caches); });
  }

  Options options;
  discovery::ReplicaRoster* routers;
  scaling::Counters* changes;
  kube::Campaign campaign;
  TaskGroup task;
};

Controller::Controller(kube::Manager& manager, discovery::ReplicaRoster& routers, Metrics& metrics,
                       Duration lease, Options options)
    : parts_(new Parts{std::move(options),
                       &routers,
                       &prometheus::BuildCounter()
                            .Name("drover_scaling_changes_total")
                            .Help("Changes to the replicas of Playgrounds that scale to zero.")
                            .Register(metrics.registry()),
                       {manager, metrics, {routers.ns(), "drover-models"}, lease}}) {
  parts_->task.spawn(parts_->lead_when_elected(manager));
}

Controller::~Controller() = default;

Task<> Controller::resign() {
  parts_->task.cancel();
  return parts_->campaign.release();
}

}  // namespace drover::models
