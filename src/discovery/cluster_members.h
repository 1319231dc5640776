#pragma once

#include <memory>
#include <vector>

#include "api/pod.h"
#include "discovery/cluster_rules.h"
#include "discovery/directory.h"

namespace drover::discovery {

// A pool with its rules, and the endpoints that it has among these pods.
Pool describe_pool(const Resolution::Served& pool, const std::vector<const api::Pod*>& pods);

}  // namespace drover::discovery
