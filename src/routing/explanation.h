#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Why a request went where it did. It names endpoints, so only the console may ask.
namespace drover::routing {

// The request's header: a comma list, in which a gateway must find its own key.
inline constexpr std::string_view explain_header = "X-Drover-Explain";
// The response's: JSON, in base64.
inline constexpr std::string_view explanation_header = "X-Drover-Explanation";

// A candidate, as it stood before the request was counted anywhere.
struct Standing {
  std::string address;
  std::string pod;
  std::uint32_t cached_tokens = 0;
  std::uint32_t running = 0;
  std::uint32_t waiting = 0;
  double cache_use = 0;
  std::optional<double> score;  // Unset if a filter left it out, or it only prefills.
};

struct Ranking {
  static constexpr std::size_t most_shown = 8;

  std::size_t candidates = 0;
  std::vector<Standing> best;  // The chosen one, and then by score.
};

struct Choice;
struct Pick;
Ranking rank(const Pick& pick, const Choice& choice);

}  // namespace drover::routing
