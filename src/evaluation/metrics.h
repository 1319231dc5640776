#pragma once

#include <set>
#include <string>

#include <prometheus/counter.h>

#include "api/lm_eval_job.h"
#include "base/metrics.h"

namespace drover::evaluation {

class JobMetrics {
 public:
  explicit JobMetrics(Metrics& metrics);

  void count_start(const api::LMEvalJob& job);
  void count_end(const std::string& reason) { ends_->Add({{"reason", reason}}).Increment(); }
  void count_lost_pod() { losses_->Add({}).Increment(); }

 private:
  using Counters = prometheus::Family<prometheus::Counter>;

  Counters* tasks_;
  Counters* ends_;
  Counters* losses_;
  std::set<prometheus::Labels> series_;
};

// Scheme, host and port, since any other part of a URL can hold a secret.
std::string origin_of(std::string_view url);

}  // namespace drover::evaluation
