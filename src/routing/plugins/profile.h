#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "routing/plugins/step.h"

namespace drover::routing::plugins {

struct Picker {
  enum class Kind : std::uint8_t { max_score, random, weighted_random };

  Kind kind = Kind::max_score;
  std::size_t count = 1;  // Those after the first are fallbacks.
};

// Filters in order, then scorers, then a picker.
struct Profile {
  struct Weighted {
    std::shared_ptr<Step> step;
    double weight = 1;
  };

  // Leaves all that passed the filters in `candidates`, with the picked ones first and in order.
  // Returns how many were picked.
  std::size_t run(const Pick& pick, Candidates& candidates) const;

  std::string name;
  std::vector<Weighted> steps;
  Picker picker;
};

}  // namespace drover::routing::plugins
