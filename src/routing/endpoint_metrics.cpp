#include "routing/endpoint_metrics.h"

#include <array>
#include <map>
#include <ranges>

namespace drover::routing {
namespace {

struct EndpointSeries {
  const char* name;
  const char* help;
  prometheus::MetricType type;
  double (*read)(const Endpoint&, const engine::Load&);
};

using enum prometheus::MetricType;

constexpr std::array endpoint_series{
    EndpointSeries{
        "drover_endpoint_requests_total", "Attempts sent to the endpoint.", Counter,
        [](const auto& endpoint, const auto&) { return static_cast<double>(endpoint.picks()); }},
    EndpointSeries{
        "drover_endpoint_in_flight", "Requests that this router has open there.", Gauge,
        [](const auto& endpoint, const auto&) -> double { return endpoint.in_flight(); }},
    EndpointSeries{"drover_endpoint_ejected", "1 while it is avoided for failing.", Gauge,
                   [](const auto& endpoint, const auto&) -> double { return endpoint.ejected(); }},
    EndpointSeries{"drover_endpoint_running", "Requests that the engine says it runs.", Gauge,
                   [](const auto&, const auto& load) -> double { return load.running; }},
    EndpointSeries{"drover_endpoint_waiting", "Requests that the engine says it has queued.", Gauge,
                   [](const auto&, const auto& load) -> double { return load.waiting; }},
    EndpointSeries{"drover_endpoint_kv_cache_use", "The share of its KV cache in use.", Gauge,
                   [](const auto&, const auto& load) { return load.cache_use; }},
};

void read_flow(const RouteTable& table, Balancer& balancer, Metrics::Families& families) {
  prometheus::MetricFamily& saturation = families.emplace_back(
      "drover_model_saturation", "How full the model's endpoints are; 1 or more is full.", Gauge);
  for (const auto& route : table.routes) {
    if (!route->is_alias)
      add_sample(saturation, {{"model", route->full_name}}, balancer.saturation(*route));
  }
  // Clients may name any priority, so the label says only its sign.
  std::map<std::pair<std::string, std::string>, double> totals;
  for (const Backlog& flow : balancer.queues()) {
    const char* priority = flow.priority < 0 ? "low" : flow.priority > 0 ? "high" : "normal";
    totals[{flow.route, priority}] += static_cast<double>(flow.requests);
  }
  prometheus::MetricFamily& queued =
      families.emplace_back("drover_queued_requests", "Requests in the router's queues.", Gauge);
  for (const auto& [labels, requests] : totals)
    add_sample(queued, {{"model", labels.first}, {"priority", labels.second}}, requests);
}

}  // namespace

void read_endpoints(const RouteTable& table, Balancer& balancer, Metrics::Families& families) {
  std::vector<engine::Load> loads;
  loads.reserve(table.endpoints.size());
  for (const auto& endpoint : table.endpoints)
    loads.push_back(
        balancer.with_state(*endpoint, [](const auto& state) { return state.reported; }));
  for (const EndpointSeries& series : endpoint_series) {
    prometheus::MetricFamily& family = families.emplace_back(series.name, series.help, series.type);
    for (const auto& [endpoint, load] : std::views::zip(table.endpoints, loads)) {
      add_sample(family, {{"endpoint", endpoint->address()}, {"pod", endpoint->name()}},
                 series.read(*endpoint, load));
    }
  }
  read_flow(table, balancer, families);
  prometheus::MetricFamily& family =
      families.emplace_back("drover_model_endpoints", "Endpoints that serve the model.", Gauge);
  for (const auto& route : table.routes) {
    add_sample(family, {{"model", route->full_name}}, static_cast<double>(route->endpoints.size()));
  }
}

}  // namespace drover::routing
