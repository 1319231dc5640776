#include "kube/campaign.h"

#include <memory>

#include "base/log.h"

namespace drover::kube {

Campaign::Campaign(Manager& manager, Metrics& metrics, const Key& lease, Duration duration)
    : name_(lease.name),
      leaders_(&prometheus::BuildGauge()
                    .Name("drover_leader")
                    .Help("For each Lease that this replica stands for, whether it holds it.")
                    .Register(metrics.registry())),
      election_(manager.client(), manager.identity(),
                {.lease = lease,
                 .duration = duration,
                 .renew_deadline = duration * 2 / 3,
                 .retry = duration * 2 / 15}) {}

Task<> Campaign::run(std::function<Task<>()> term) {
  // A Lease that nobody wants has no series, so that 0 everywhere means that work is left undone.
  const std::shared_ptr<prometheus::Gauge> leads(
      &leaders_->Add({{"lease", name_}}),
      [leaders = leaders_](prometheus::Gauge* gauge) { leaders->Remove(gauge); });
  while (true) {
    co_await election_.acquire();
    leads->Set(1);
    co_await race(hold(), term());
    leads->Set(0);
  }
}

Task<> Campaign::hold() {
  const Error why = co_await election_.hold();
  log::warn("no longer the leader", {{"lease", name_}, {"error", why.message}});
}

}  // namespace drover::kube
