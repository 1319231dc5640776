#include "routing/flow_options.h"

namespace drover::routing {

double Detector::of(const EndpointState& endpoint) const {
  const double requests = endpoint.in_flight / max_requests;
  const double tokens = static_cast<double>(endpoint.tokens_in_flight) / max_tokens;
  switch (kind) {
    case Kind::utilization:
      if (!endpoint.has_report) return requests;
      return std::max(endpoint.waiting() / queue_depth, endpoint.cache_use() / cache_use);
    case Kind::requests:
      return requests;
    case Kind::tokens:
      return tokens;
    case Kind::hybrid:
      break;
  }
  return std::max(requests, tokens);
}

std::optional<Duration> FlowOptions::patience_for_endpoint() const {
  if (!queueing) return std::nullopt;
  const Duration limit = no_endpoint_ttl.value_or(ttl);
  return limit == Duration() ? longest_wait : limit;
}

const BandOptions& FlowOptions::band(std::int32_t priority) const {
  if (const auto own = bands.find(priority); own != bands.end()) return own->second;
  return priority < 0 && default_negative_band ? *default_negative_band : default_band;
}

}  // namespace drover::routing
