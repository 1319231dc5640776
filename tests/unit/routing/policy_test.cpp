// The policy as a whole, against simulated engines on simulated time, so results never vary.
#include <numeric>

#include "tests/support/check.h"
#include "tests/unit/routing/fleet.h"

namespace drover::routing::fleet {
namespace {

// Chats that share a short system prompt, at about 9,000 uncached tokens a request.
std::vector<Arrival> conversations(double requests_a_second) {
  Random random(7);  // NOLINT(cert-msc*, bugprone-random-generator-seed): runs must repeat.
  std::exponential_distribution<> chance;
  std::vector<Arrival> arrivals;
  for (double start = 0; arrivals.size() < 1500; start += 3 * chance(random) / requests_a_second) {
    std::vector<std::uint64_t> blocks{1};
    double at = start;
    for (int turn = 0; turn < 3; ++turn, at += 10 + (20 * chance(random))) {
      const auto more = 1 + static_cast<int>(17 * chance(random));
      for (int i = 0; i < more; ++i) blocks.push_back(random());
      arrivals.push_back({from_seconds(at), blocks, 8});
    }
  }
  std::ranges::sort(arrivals, {}, &Arrival::at);
  return arrivals;
}

std::vector<sim::EngineOptions> engines_at(const std::vector<double>& rates,
                                           std::size_t blocks = 1500) {
  std::vector<sim::EngineOptions> engines;
  engines.reserve(rates.size());
  for (const double rate : rates) {
    engines.push_back({.block_size = block_tokens,
                       .kv_blocks = blocks,
                       .prefill_rate = rate,
                       .decode_time = 300ms});
  }
  return engines;
}

class FewestRequests : public Policy {
 public:
  std::expected<Choice, Denial> choose(const Pick& pick) override {
    return Choice{.endpoint = std::ranges::min(pick.candidates, {}, &Endpoint::in_flight)};
  }
};

TEST(WholePolicy, HitsLikeOnePooledCacheAndSoDoThreeReplicas) {
  const auto arrivals = conversations(8);
  const std::vector<double> rates(8, 16'000);
  const Outcome pooled = play(arrivals, {.engines = engines_at({8 * 16'000}, 8UZ * 1500)});
  const Outcome one = play(arrivals, {.engines = engines_at(rates)});
  const Outcome three = play(arrivals, {.engines = engines_at(rates), .routers = 3});
  EXPECT_GT(pooled.hit_rate, 0.4);
  EXPECT_GT(one.hit_rate, 0.95 * pooled.hit_rate);
  EXPECT_GT(three.hit_rate, 0.9 * one.hit_rate);
}

TEST(WholePolicy, AnswersSoonerThanLeastRequestsStreamedOrNot) {
  const auto arrivals = conversations(7);
  for (const bool streamed : {true, false}) {
    Scene scene{.engines = engines_at(std::vector<double>(8, 16'000)), .streamed = streamed};
    const double ours = play(arrivals, scene).first_token_percentile(0.9);
    scene.policy = [] { return std::make_unique<FewestRequests>(); };
    EXPECT_LT(ours, 0.6 * play(arrivals, scene).first_token_percentile(0.9)) << streamed;
  }
}

TEST(WholePolicy, LearnsWhichEnginesAreSlow) {
  const Outcome outcome =
      play(conversations(2), {.engines = engines_at({4000, 4000, 24'000, 24'000})});
  EXPECT_LT(outcome.computed_share[0] + outcome.computed_share[1], 0.1);
}

}  // namespace
}  // namespace drover::routing::fleet
