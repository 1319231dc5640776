#pragma once

#include <functional>
#include <string>

#include "discovery/directory.h"

// A pool's members from a YAML or JSON file of at most 1 MiB, for use without Kubernetes.
namespace drover::discovery {

// `pool` with the file's endpoints as its members.
Result<Pool> read_endpoints_file(const std::string& path, Pool pool);

// Publishes the pool each time that the file has changed, however it was replaced. A file that is
// missing, empty or wrong is logged, and the last good one stays. Never returns.
Task<> follow_endpoints_file(std::string path, Pool pool, std::function<void(const Pool&)> publish);

}  // namespace drover::discovery
