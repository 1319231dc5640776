#pragma once

#include <algorithm>
#include <random>

#include "base/clock.h"

namespace drover {

// Whatever needs chance is handed one of these, so that a test can choose the seed.
using Random = std::mt19937_64;

inline Random fresh_random() { return Random(std::random_device()()); }

// Between `base` and `base * (1 + spread)`, so that many waiters do not wake together.
inline Duration jittered(Duration base, double spread, Random& random) {
  return from_seconds(to_seconds(base) * std::uniform_real_distribution(1.0, 1.0 + spread)(random));
}

// Delays that double from `first` up to `limit`.
class Backoff {
 public:
  Backoff(Duration first, Duration limit) : first_(first), limit_(limit), next_(first) {}

  Duration next() { return std::exchange(next_, std::min(next_ * 2, limit_)); }
  void reset() { next_ = first_; }

 private:
  Duration first_;
  Duration limit_;
  Duration next_;
};

}  // namespace drover
