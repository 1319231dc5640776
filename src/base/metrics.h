#pragma once

#include <functional>
#include <string>
#include <vector>

#include <prometheus/metric_family.h>
#include <prometheus/registry.h>

namespace drover {

// The process's Prometheus metrics. Those in the registry may be updated from any thread.
class Metrics {
 public:
  using Families = std::vector<prometheus::MetricFamily>;

  Metrics();

  prometheus::Registry& registry() { return registry_; }

  // For figures that are cheaper to read when asked than to keep up to date. It is called by
  // `page`.
  void add_reader(std::function<void(Families&)> reader) { readers_.push_back(std::move(reader)); }

  std::string page() const;

 private:
  prometheus::Registry registry_;
  std::vector<std::function<void(Families&)>> readers_;
};

// Adds a sample to a family of gauges or counters.
void add_sample(prometheus::MetricFamily& family,
                std::vector<prometheus::ClientMetric::Label> labels, double value);

}  // namespace drover
