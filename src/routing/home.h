#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include "routing/prompt.h"

// Every conversation has a home endpoint, which routers agree on without talking to each other.
namespace drover::routing {

// A match this short is no reason to go anywhere.
inline constexpr std::uint32_t trivial_prefix = 128;

// The first thing that sets a conversation apart from others, and that every turn of it repeats.
// Its first `common` tokens are shared with many. Nothing for an empty prompt.
std::optional<std::uint64_t> conversation_key(const Prompt& prompt, std::uint32_t common);

// Weighted rendezvous hashing: every router ranks the endpoints alike for a key, each wins in
// proportion to its weight, and one that leaves moves only its own keys.
class Rendezvous {
 public:
  explicit Rendezvous(std::uint64_t key) : key_(key) {}

  // Whether this one beats all that were offered before.
  bool offer(std::uint64_t endpoint, double weight) {
    std::uint64_t mixed = (key_ ^ endpoint) * 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 32U)) * 0xd6e8feb86659fd93U;
    const double draw = static_cast<double>(static_cast<std::int64_t>(mixed >> 11U)) * 0x1p-53;
    if (draw >= best_ * weight) return false;  // The logarithm is larger still.
    const double distance = -std::log1p(-draw) / weight;
    if (distance >= best_) return false;
    best_ = distance;
    return true;
  }

 private:
  std::uint64_t key_;
  double best_ = std::numeric_limits<double>::infinity();
};

}  // namespace drover::routing
