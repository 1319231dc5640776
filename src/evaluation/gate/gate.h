#pragma once

#include "discovery/replica_roster.h"
#include "kube/campaign.h"

namespace drover::gate {

// The controller of QualityGates. Its replicas elect a leader among themselves, once there is a
// gate.
class Gates {
 public:
  Gates(kube::Manager& manager, discovery::ReplicaRoster& routers, Metrics& metrics,
        Duration lease);

  // Stops at once, and lets another replica lead without a wait.
  Task<> resign();

 private:
  Task<> lead_when_elected(kube::Manager& manager, discovery::ReplicaRoster& routers);

  kube::Campaign campaign_;
  TaskGroup task_;
};

}  // namespace drover::gate
