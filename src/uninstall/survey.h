#pragma once

#include <string>
#include <vector>

#include "kube/client.h"
#include "uninstall/item.h"

namespace drover::uninstall {

using Items = std::vector<Item>;

// All that Drover may have left its marks on. A kind that is not installed has none.
struct Survey {
  Items pods;
  Items deployments;
  Items replica_sets;
  Items leader_worker_sets;
  Items adapters;
  Items evaluations;
  Items workloads;  // Kueue's.
  Items quality_gates;
  Items pools;
  Items claims;
  Items nodes;
  Items services;
  Items slices;
  Items leases;
  Items ledgers;
  Items gate_policies;
};

// It fails if any kind cannot be listed, since a part of the picture could mislead.
Task<Result<Survey>> take_survey(kube::Client& client);

// Names the chart's pods, and the Leases that are still being renewed. It watches those that have a
// holder for half of their duration, and at most 30 s, because no clocks may be compared.
Task<Result<std::vector<std::string>>> find_running(kube::Client& client, const Survey& seen);

}  // namespace drover::uninstall
