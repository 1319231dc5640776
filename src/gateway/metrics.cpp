#include "gateway/metrics.h"

#include <array>
#include <cmath>
#include <ranges>

namespace drover::gateway {
namespace {

prometheus::Family<prometheus::Counter>& counters(prometheus::Registry& registry, const char* name,
                                                  const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

prometheus::Histogram& seconds(prometheus::Registry& registry, const char* name, const char* help,
                               const std::string& model) {
  const prometheus::Histogram::BucketBoundaries bounds{
      0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.5, 3, 6, 10, 20, 45, 120, 300, 600, 1800};
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(
      {{"model", model}}, bounds);
}

}  // namespace

ModelMetrics::ModelMetrics(prometheus::Registry& registry, const std::string& model)
    : duration(seconds(registry, "drover_request_duration_seconds",
                       "From a request's headers to the end of its response.", model)),
      first_byte(seconds(registry, "drover_first_byte_seconds",
                         "From a request's headers to the first byte of the engine's answer.",
                         model)),
      queued(seconds(registry, "drover_queue_seconds",
                     "How long the requests that had to wait for an endpoint did.", model)),
      spare_evictions(counters(registry, "drover_spare_evictions_total",
                               "Times that a spare request made way for a live one.")
                          .Add({{"model", model}})),
      retries(counters(registry, "drover_retries_total", "Attempts after a request's first.")
                  .Add({{"model", model}})),
      broken_responses(counters(registry, "drover_broken_responses_total",
                                "Responses that an engine began and did not finish.")
                           .Add({{"model", model}})),
      prompt_tokens(counters(registry, "drover_estimated_prompt_tokens_total",
                             "Prompt tokens sent to engines, at four bytes each.")
                        .Add({{"model", model}})),
      cached_tokens(counters(registry, "drover_estimated_cached_tokens_total",
                             "Those of them that the chosen endpoint was thought to have cached.")
                        .Add({{"model", model}})),
      model_(model),
      requests_(&counters(registry, "drover_requests_total",
                          "Requests by status; 499 if the client left or stopped reading.")) {}

prometheus::Counter& ModelMetrics::requests(int status) {
  const std::scoped_lock lock(mutex_);
  prometheus::Counter*& counter = by_status_[status];
  if (counter == nullptr)
    counter = &requests_->Add({{"model", model_}, {"code", std::to_string(status)}});
  return *counter;
}

routing::ModelFigures ModelMetrics::figures() {
  routing::ModelFigures figures{.prompt_tokens = std::llround(prompt_tokens.Value()),
                                .cached_tokens = std::llround(cached_tokens.Value())};
  std::uint64_t below = 0;
  for (const auto& [count, bound] : first_byte.Collect().histogram.bucket)
    figures.add_first_tokens(bound, static_cast<std::int64_t>(count - std::exchange(below, count)));
  const std::scoped_lock lock(mutex_);
  for (const auto& [status, counter] : by_status_) {
    const std::int64_t count = std::llround(counter->Value());
    figures.requests += count;
    if (status >= 400 && status != 499) figures.failed += count;
  }
  return figures;
}

GatewayMetrics::GatewayMetrics(prometheus::Registry& registry)
    : held_requests(prometheus::BuildGauge()
                        .Name("drover_held_requests")
                        .Help("Requests that wait for their model to have an endpoint with room.")
                        .Register(registry)
                        .Add({})),
      registry_(&registry) {}

ModelMetrics& GatewayMetrics::model(std::string_view full_name) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = models_.find(full_name); found != models_.end()) return found->second;
  const std::string label(models_.size() < most_models || full_name.empty() ? full_name : "other");
  return models_.try_emplace(label, *registry_, label).first->second;
}

void GatewayMetrics::add_figures(routing::FiguresByModel& to) {
  std::vector<std::pair<const std::string, ModelMetrics>*> all;
  {
    // Every request takes this lock. Entries never move or go.
    const std::scoped_lock lock(mutex_);
    for (auto& entry : models_) all.push_back(&entry);
  }
  for (auto* entry : all) to[entry->first] += entry->second.figures();
}

}  // namespace drover::gateway
