#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>

#include "base/metrics.h"
#include "capacity/decide.h"

namespace drover::capacity::managed {

struct CapacityMetrics {
  explicit CapacityMetrics(Metrics& all);

  void count(const Write& done);

  std::shared_ptr<Tally> tally = std::make_shared<Tally>();  // Empty unless we lead.
  prometheus::Family<prometheus::Counter>& created;
  prometheus::Family<prometheus::Counter>& deleted;
  prometheus::Counter& write_errors;
  prometheus::Counter& catalog_errors;
  prometheus::Gauge& catalog_invalid;
  prometheus::Histogram& pass_seconds;
};

}  // namespace drover::capacity::managed
