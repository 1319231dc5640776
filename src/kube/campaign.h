#pragma once

#include <functional>
#include <string>

#include <prometheus/family.h>
#include <prometheus/gauge.h>

#include "base/metrics.h"
#include "kube/manager.h"

namespace drover::kube {

// Elects one replica to run one component. A replica that loses the Lease stands again rather than
// exit, since its process may also be routing requests.
class Campaign {
 public:
  Campaign(Manager& manager, Metrics& metrics, const Key& lease, Duration duration);

  // Starts `term` each time this replica is elected, and cancels it when the Lease is lost.
  Task<> run(std::function<Task<>()> term);

  // Lets another replica lead without a wait. `run` must have been cancelled.
  Task<> release() { return election_.release(); }

 private:
  Task<> hold();

  std::string name_;
  prometheus::Family<prometheus::Gauge>* leaders_;
  LeaderElection election_;
};

}  // namespace drover::kube
