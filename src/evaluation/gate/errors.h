#pragma once

#include <deque>

#include "base/clock.h"
#include "routing/outcomes.h"

// Whether the candidate fails more requests than the baseline.
namespace drover::gate {

struct Traffic {
  routing::Outcomes candidate;
  routing::Outcomes baseline;

  bool operator==(const Traffic&) const = default;
};

double failure_rate(const routing::Outcomes& outcomes);

// The two tests leave a gap, in which a step goes on until more requests settle it.
bool is_surely_worse(const Traffic& traffic, double allowed_increase);
bool is_no_worse(const Traffic& traffic, double allowed_increase);

// The last half minute of a step, in which a sudden fault shows even after hours without one.
class RecentTraffic {
 public:
  // `total` is since the step began. It falls when a router leaves.
  Traffic update(const Traffic& total, Instant now);

 private:
  struct Sample {
    Instant time;
    Traffic total;
  };
  std::deque<Sample> samples_;
};

}  // namespace drover::gate
