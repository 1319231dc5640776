#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace drover::sim {

struct Histogram {
  Histogram(std::initializer_list<double> upper_bounds)
      : bounds(upper_bounds), counts(bounds.size() + 1) {}

  void observe(auto value, std::uint64_t times = 1) {
    const auto number = static_cast<double>(value);
    counts[std::ranges::lower_bound(bounds, number) - bounds.begin()] += times;
    sum += number * static_cast<double>(times);
  }

  std::vector<double> bounds;
  std::vector<std::uint64_t> counts;  // Not cumulative. The last is for what exceeds every bound.
  double sum = 0;
};

}  // namespace drover::sim
