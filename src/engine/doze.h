#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/loop.h"

// Among many engines, those that nobody uses take turns to be read, so that watching them costs the
// same however many there are.
namespace drover::engine {

inline constexpr Duration doze_tick = 250ms;
inline constexpr Duration time_to_doze = 30s;  // Since its last use.

inline bool is_crowd(std::size_t engines) { return engines > 128; }

// `place` is a hash of the engine, which spreads the turns.
inline Instant next_turn(std::size_t engines, std::uint64_t place) {
  constexpr std::size_t engines_per_tick = 10;
  const std::uint64_t round = 1 + (engines / engines_per_tick);
  const auto next = static_cast<std::uint64_t>(now().time_since_epoch() / doze_tick) + 1;
  const std::uint64_t wait = ((place % round) + round - (next % round)) % round;
  return Instant(doze_tick * static_cast<std::int64_t>(next + wait));
}

// Spreads the first calls to engines that are found together, or all would be in memory at once.
class Turnstile {
 public:
  // When the next one may begin. That has already passed for the first 128 after a lull.
  Instant next() {
    constexpr Duration gap = 400us;
    last_ = std::max(last_, now() - (128 * gap)) + gap;
    return last_;
  }

 private:
  Instant last_;
};

}  // namespace drover::engine
