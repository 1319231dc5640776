#pragma once

#include "discovery/cluster_catalog.h"
#include "discovery/replica_roster.h"
#include "kube/manager.h"

namespace drover::pools {

struct Options {
  discovery::PoolScope scope;  // The same as the feed's.
  // The routers behind the pools' picker Services. Without it only status is written. It must last
  // for as long as the manager runs.
  discovery::ReplicaRoster* routers = nullptr;
};

// Gives InferenceObjectives, InferenceModelRewrites and InferenceModels their status, and pools the
// Services that they name. Any number of replicas may run these at once, with no leader.
void add_controllers(kube::Manager& manager, const Options& options);

}  // namespace drover::pools
