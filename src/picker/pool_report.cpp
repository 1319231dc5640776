#include "picker/pool_report.h"

#include <cmath>
#include <optional>

namespace drover::picker {
namespace {

struct Reading {
  bool fresh;
  double waiting;
  double running;
  double cache_use;
  double in_flight;
  double tokens;
  double indexed_blocks;
  double failed_scrapes;
};

Reading read_endpoint(const routing::EndpointState& state) {
  return {.fresh = state.has_report,
          .waiting = static_cast<double>(state.reported.waiting),
          .running = static_cast<double>(state.reported.running),
          .cache_use = state.reported.cache_use,
          .in_flight = static_cast<double>(state.in_flight),
          .tokens = static_cast<double>(state.prefill.pending_tokens()),
          .indexed_blocks = std::ceil(state.prefixes.held_tokens() / 64.0),
          .failed_scrapes = static_cast<double>(state.failed_scrapes)};
}

void report_endpoint(Page& page, const Labels& pool, const EndpointName& endpoint,
                     const Reading& reading) {
  page.gauge({"inference_pool_per_pod_queue_size", "per_endpoint_queue_size",
              "Requests that the engine says it has queued."},
             {pool + Label{"model_server_pod", endpoint.name},
              pool + Label{"model_server_endpoint", endpoint.name}},
             reading.waiting);
  const Labels labels{{"endpoint_name", endpoint.name}, {"namespace", endpoint.ns}};
  page.gauge({"", "inflight_requests", "Requests that this process has open there."}, labels,
             reading.in_flight);
  page.gauge({"", "inflight_tokens", "Their uncached prompt tokens, until the first byte."}, labels,
             reading.tokens);
}

}  // namespace

EndpointName::EndpointName(routing::Endpoint& endpoint, routing::Balancer& balancer)
    : name(balancer.with_state(endpoint, [](const auto& state) { return state.facts.id; })),
      port(std::to_string(endpoint.origin().address.port)) {
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) {
    ns = name.substr(0, slash);
    name.erase(0, slash + 1);
  }
  const auto parts = cut(endpoint.name(), "/");
  pod = parts ? parts->second : name;
}

void report_pool(Page& page, std::string_view name, const routing::Route& pool,
                 routing::Balancer& balancer) {
  const Labels labels{{"name", name}};
  double fresh = 0;
  Reading sum{};
  for (const auto& endpoint : pool.endpoints) {
    const Reading reading = balancer.with_state(*endpoint, read_endpoint);
    report_endpoint(page, labels, EndpointName(*endpoint, balancer), reading);
    sum.indexed_blocks += reading.indexed_blocks;
    sum.failed_scrapes += reading.failed_scrapes;
    if (!reading.fresh) continue;
    ++fresh;
    sum.waiting += reading.waiting;
    sum.running += reading.running;
    sum.cache_use += reading.cache_use;
  }
  const double count = std::max(fresh, 1.0);
  page.gauge({"inference_pool_ready_pods", "ready_endpoints", "Endpoints with fresh metrics."},
             labels, fresh);
  page.gauge({"inference_pool_average_kv_cache_utilization", "average_kv_cache_utilization",
              "The mean share of the KV cache in use."},
             labels, sum.cache_use / count);
  page.gauge({"inference_pool_average_queue_size", "average_queue_size",
              "The mean number of requests queued in an engine."},
             labels, sum.waiting / count);
  page.gauge({"inference_pool_average_running_requests", "average_running_requests",
              "The mean number of requests running in an engine."},
             labels, sum.running / count);
  page.gauge({"inference_extension_prefix_indexer_size", "prefix_indexer_size",
              "About how many blocks of 64 tokens the pool is thought to have cached."},
             labels, sum.indexed_blocks);
  page.counter({"", "datalayer_poll_errors_total", "Failed reads of its endpoints' metrics."},
               labels + Label{"source_type", "metrics-data-source"}, sum.failed_scrapes);
  const Labels flow{{"inference_pool", name}};
  page.gauge({"inference_extension_flow_control_pool_saturation", "flow_control_pool_saturation",
              "How full the pool is; 1 or more is saturated."},
             {flow, flow + Label{"stage", "effective"}}, balancer.saturation(pool));
  page.gauge({"", "flow_control_stale_endpoints", "Endpoints without fresh metrics."},
             Labels{{"detector", "utilization-detector"}},
             static_cast<double>(pool.endpoints.size()) - fresh);
}

}  // namespace drover::picker
