#pragma once

#include <utility>
#include <vector>

#include "capacity/planner/problem.h"
#include "workload/flavors.h"

namespace drover::capacity {

inline Option option_of(const api::Flavor& flavor, std::vector<Shape> hosts) {
  return {flavor.name, std::move(hosts), flavor.node_selector, workload::instance_types_of(flavor)};
}

}  // namespace drover::capacity
