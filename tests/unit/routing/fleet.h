#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "routing/policy.h"
#include "sim/engine.h"

// Routers and simulated engines on simulated time, with no sockets, to judge whole policies by.
namespace drover::routing::fleet {

inline constexpr std::size_t block_tokens = 512;

struct Arrival {
  Duration at;
  std::vector<std::uint64_t> blocks;  // Each stands for itself and all before it.
  std::size_t output_tokens = 1;
};

struct Scene {
  std::vector<sim::EngineOptions> engines;  // Their blocks are `block_tokens` long.
  std::size_t routers = 1;                  // Each request goes to one of them at random.
  std::function<std::unique_ptr<Policy>()> policy = [] { return nullptr; };
  Duration scrape_period = 250ms;
  bool streamed = true;
};

struct Outcome {
  double first_token_percentile(double share) const;

  std::vector<double> first_token_seconds;  // Sorted.
  double hit_rate = 0;
  std::vector<double> computed_share;  // Each engine's part of the uncached tokens.
};

Outcome play(const std::vector<Arrival>& arrivals, const Scene& scene);

}  // namespace drover::routing::fleet
