#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "base/clock.h"
#include "routing/endpoint_state.h"

namespace drover::routing {

// Says how full endpoints are: 1 or more is saturated.
struct Detector {
  enum class Kind : std::uint8_t { utilization, requests, tokens, hybrid };

  // `utilization` falls back on `requests` for an endpoint that has no report.
  double of(const EndpointState& endpoint) const;

  Kind kind = Kind::utilization;
  double queue_depth = 5;
  double cache_use = 0.8;
  double max_requests = 100;
  double max_tokens = 1e6;
};

// The queues of one priority.
struct BandOptions {
  enum class Fairness : std::uint8_t { global_strict, round_robin };
  enum class Ordering : std::uint8_t { arrival, deadline, ttft_target };

  std::size_t max_requests = 5000;
  std::size_t max_bytes = 1'000'000'000;
  Fairness fairness = Fairness::round_robin;
  Ordering ordering = Ordering::arrival;
};

struct FlowOptions {
  static constexpr Duration longest_wait = 1h;

  const BandOptions& band(std::int32_t priority) const;

  // How long a queued request waits for its first endpoint, if that is configured.
  std::optional<Duration> patience_for_endpoint() const;

  // Without it nothing waits for saturation to end, and negative priorities are shed.
  bool queueing = false;
  Detector detector;
  double ceiling = 1;                 // The saturation at which dispatch stops.
  bool spare_full_endpoints = false;  // One that has reached it gets nothing while another has not.

  // Over all priorities and models.
  std::size_t max_requests = 10'000;
  std::size_t max_bytes = std::size_t{4} << 30U;

  Duration ttl = 60s;                       // Zero for `longest_wait`.
  std::optional<Duration> no_endpoint_ttl;  // `ttl` if unset.
  bool eviction = false;  // A blocked request may end a running one of negative priority.

  BandOptions default_band;
  std::optional<BandOptions> default_negative_band;
  std::map<std::int32_t, BandOptions> bands;
};

}  // namespace drover::routing
