#include "engine/doze.h"

#include <gtest/gtest.h>

#include "base/async.h"

namespace drover::engine {
namespace {

TEST(Doze, EveryEngineGetsOneTurnARoundAndFortyAreReadEachSecond) {
  const Loop loop(Loop::Time::simulated);
  std::map<Instant, int> turns;
  for (std::uint64_t place = 0; place < 5000; ++place) ++turns[next_turn(5000, place)];
  EXPECT_GT(turns.begin()->first, now());
  for (const auto& [time, count] : turns) EXPECT_LE(count, 10);

  const Instant first = next_turn(5000, 7);
  block_on(sleep_until(first));
  EXPECT_EQ(next_turn(5000, 7) - first, 125s + doze_tick);
}

TEST(Turnstile, LetsAFewThroughAtOnceAndSpreadsACrowd) {
  const Loop loop(Loop::Time::simulated);
  Turnstile turnstile;
  for (int lull = 0; lull < 2; ++lull) {
    block_on(sleep_for(3s));
    for (int engine = 0; engine < 128; ++engine) EXPECT_LE(turnstile.next(), now());
    for (int engine = 1; engine < 5000; ++engine) EXPECT_GT(turnstile.next(), now());
    EXPECT_EQ(turnstile.next() - now(), 2s);
  }
}

}  // namespace
}  // namespace drover::engine
