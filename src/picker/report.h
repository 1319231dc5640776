#pragma once

#include "base/metrics.h"
#include "picker/worker.h"

namespace drover::picker {

// Adds the picker's metrics to a page, under llm-d's names of both generations.
void report(Shared& shared, const routing::RouteTable& table, Metrics::Families& families);

}  // namespace drover::picker
