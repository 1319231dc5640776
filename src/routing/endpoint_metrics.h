#pragma once

#include "base/metrics.h"
#include "routing/balancer.h"
#include "routing/table.h"

namespace drover::routing {

// The series of each endpoint and model, which come and go with them.
void read_endpoints(const RouteTable& table, Balancer& balancer, Metrics::Families& families);

}  // namespace drover::routing
