#include "base/metrics.h"

#include <unistd.h>

#include <ctime>

#include <prometheus/text_serializer.h>

#include "base/files.h"
#include "base/text.h"

namespace drover {
namespace {

void read_process(Metrics::Families& families) {
  using Type = prometheus::MetricType;
  timespec cpu{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
  add_sample(families.emplace_back("process_cpu_seconds_total", "CPU time used.", Type::Counter),
             {}, static_cast<double>(cpu.tv_sec) + (static_cast<double>(cpu.tv_nsec) / 1e9));

  const std::string sizes = read_file("/proc/self/statm").value_or("");
  if (const auto pages = split(sizes, ' '); pages.size() > 1) {
    add_sample(
        families.emplace_back("process_resident_memory_bytes", "Memory in use.", Type::Gauge), {},
        parse_number<double>(pages[1]).value_or(0) * ::getpagesize());
  }
}

}  // namespace

Metrics::Metrics() : readers_{read_process} {}

std::string Metrics::page() const {
  Families families = registry_.Collect();
  for (const auto& reader : readers_) reader(families);
  return prometheus::TextSerializer().Serialize(families);
}

void add_sample(prometheus::MetricFamily& family,
                std::vector<prometheus::ClientMetric::Label> labels, double value) {
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  sample.label = std::move(labels);
  sample.counter.value = sample.gauge.value = value;
}

}  // namespace drover
