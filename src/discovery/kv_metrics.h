#pragma once

#include <span>

#include "base/metrics.h"
#include "discovery/kv_stream.h"

namespace drover::discovery {

void add_kv_metrics(Metrics::Families& families, const KvCounts& counts,
                    std::span<const KvStream* const> streams);

}  // namespace drover::discovery
