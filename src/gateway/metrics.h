#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>

#include "base/metrics.h"
#include "base/text.h"
#include "routing/balancer.h"
#include "routing/figures.h"

namespace drover::gateway {

// The series of one model. Any thread may use them.
class ModelMetrics {
 public:
  ModelMetrics(prometheus::Registry& registry, const std::string& model);

  prometheus::Counter& requests(int status);
  routing::ModelFigures figures();

  prometheus::Histogram& duration;
  prometheus::Histogram& first_byte;
  prometheus::Histogram& queued;
  prometheus::Counter& spare_evictions;
  prometheus::Counter& retries;
  prometheus::Counter& broken_responses;
  prometheus::Counter& prompt_tokens;
  prometheus::Counter& cached_tokens;

 private:
  std::string model_;
  prometheus::Family<prometheus::Counter>* requests_;
  std::mutex mutex_;
  std::map<int, prometheus::Counter*> by_status_;
};

class GatewayMetrics {
 public:
  // Models beyond this many are all counted as "other".
  static constexpr std::size_t most_models = 1000;

  explicit GatewayMetrics(prometheus::Registry& registry);

  // Takes only names from the route table, never a client's own word; "" for a request without one.
  ModelMetrics& model(std::string_view full_name);

  void add_figures(routing::FiguresByModel& to);

  prometheus::Gauge& held_requests;

 private:
  prometheus::Registry* registry_;
  std::mutex mutex_;
  StringMap<ModelMetrics> models_;
};

// Counts a request as held while it lives.
class HeldRequest {
 public:
  explicit HeldRequest(prometheus::Gauge& held) : held_(&held) { held.Increment(); }
  HeldRequest(const HeldRequest&) = delete;
  HeldRequest& operator=(const HeldRequest&) = delete;
  ~HeldRequest() { held_->Decrement(); }

 private:
  prometheus::Gauge* held_;
};

}  // namespace drover::gateway
