#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/clock.h"
#include "net/head.h"
#include "routing/prompt.h"

namespace drover::routing {

class Endpoint;
class TokenPrompt;

using Endpoints = std::span<const std::shared_ptr<Endpoint>>;

// A request as a front door presents it. Its views must last until it has an endpoint or a denial.
struct Query {
  const Prompt* prompt = nullptr;       // Never null; empty for a body that was not parsed.
  const TokenPrompt* tokens = nullptr;  // Its real token ids, if they are known.
  std::string_view model;               // After any rewrite. See `Route::loaded_name`.
  std::span<const net::Header> headers;

  Endpoints tried;
  // `ip:port`, or `ip` for all of its ports. It must be sorted. An empty list allows none.
  std::optional<std::span<const std::string_view>> subset;
  bool only_if_cached = false;

  std::int32_t priority = 0;
  bool spare = false;  // It waits for capacity that nobody else needs, and may be evicted.
  std::string_view tenant;
  std::size_t bytes = 0;
  std::optional<Duration> ttft_target;

  bool streamed = false;  // So the first byte of the answer marks the end of the prefill.
  bool explain = false;   // Its Directions are to have a ranking.

  // The first of that name in any letter case, or "".
  std::string_view header(std::string_view name) const;
};

// Why a request gets no endpoint.
enum class Denial : std::uint8_t {
  no_endpoints,  // None is ready, allowed by the subset and untried.
  filtered_out,  // The configured filters left none.
  not_cached,    // `only_if_cached`, and the chosen one holds nothing of the prompt.
  shed,          // Its priority is negative and the endpoints are saturated, with no queue.
  queue_full,
  expired,  // It waited as long as it may for the saturation to end.
};

inline constexpr std::string_view priority_header = "x-drover-priority";
inline constexpr std::int32_t spare_priority = std::numeric_limits<std::int32_t>::min();

// What clients say in llm-d's headers, under their newer or older names.
struct Controls {
  std::string_view objective;
  std::string_view fairness_id = "default-flow";  // Cut to 128 bytes.
  std::string_view model_rewrite;
  std::optional<Duration> ttft_target;
  bool only_if_cached = false;
  bool spare = false;  // Ours: the priority "lowest".
};
Controls read_controls(std::span<const net::Header> headers);

// Empty if there is none.
std::string_view first_header(std::span<const net::Header> headers, std::string_view name);

// Headers with which a router tells a proxy or a sidecar whom to call, so no client may set them.
bool is_routing_header(std::string_view name);

}  // namespace drover::routing
