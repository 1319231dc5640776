#pragma once

#include <optional>

#include "discovery/cluster_rules.h"
#include "pools/writer.h"

namespace drover::pools {

// The write that makes an attachment's Accepted condition true to its verdict, if it is not yet.
std::optional<Write> plan_status(const discovery::Resolution::Judged& judged, WallTime time);

}  // namespace drover::pools
