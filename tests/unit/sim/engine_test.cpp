#include "sim/engine.h"

#include <deque>

#include "sim/runner.h"
#include "tests/support/check.h"

namespace drover::sim {
namespace {

using State = Sequence::State;

// Blocks have 4 tokens here, and each letter of a prompt stands for one block.
constexpr std::size_t block = 4;

// A prompt of those blocks and one more token.
void describe(Sequence& sequence, std::string_view letters, std::size_t output_tokens) {
  std::string prompt;
  for (const char letter : letters) prompt.append(block * bytes_per_token, letter);
  sequence.prompt_tokens = letters.size() * block + 1;
  sequence.output_tokens = output_tokens;
  sequence.blocks = hash_blocks(prompt, block, "");
}

EngineOptions with_small_blocks(EngineOptions options) {
  options.block_size = block;
  return options;
}

struct Bench {
  explicit Bench(const EngineOptions& options) : engine(with_small_blocks(options)) {}

  Sequence& add(std::string_view letters, std::size_t output_tokens = 1, std::string adapter = "") {
    Sequence& sequence = sequences.emplace_back();
    describe(sequence, letters, output_tokens);
    sequence.adapter = std::move(adapter);
    engine.add(sequence, time);
    return sequence;
  }

  std::size_t cached_blocks(std::string_view letters) { return add(letters).cached_tokens / block; }

  void pass(Duration duration) { engine.advance(time += duration); }

  // How long that took.
  Duration finish(const Sequence& sequence) {
    const Instant start = time;
    while (!sequence.ended() && engine.next_event() != never) pass(engine.next_event() - time);
    EXPECT_EQ(sequence.state, State::finished);
    return time - start;
  }

  Engine engine;
  std::deque<Sequence> sequences;
  Instant time;
};

TEST(Engine, WithoutTimesAnswersAtOnce) {
  Bench bench({});
  EXPECT_EQ(bench.add("ab", 1000).generated, 1000);
  EXPECT_EQ(bench.add("ab", 0).state, State::finished);
  EXPECT_EQ(bench.engine.next_event(), never);
}

TEST(Engine, ReusesTheLongestPrefixOnly) {
  Bench bench({});
  EXPECT_EQ(bench.cached_blocks("abc"), 0);
  EXPECT_EQ(bench.cached_blocks("abcd"), 3);
  EXPECT_EQ(bench.cached_blocks("axc"), 1);
  EXPECT_EQ(bench.cached_blocks("bc"), 0);
}

TEST(Engine, AlwaysComputesTheLastToken) {
  Bench bench({});
  bench.add("ab");
  Sequence exact;
  describe(exact, "ab", 1);
  exact.prompt_tokens = 2 * block;
  bench.engine.add(exact, bench.time);
  EXPECT_EQ(exact.cached_tokens, block);
}

TEST(Engine, EvictsTheTailOfTheLeastRecentlyUsedPrompt) {
  Bench bench({.kv_blocks = 7});
  bench.add("abc");
  bench.add("def");
  bench.add("abc");
  bench.add("x");
  EXPECT_EQ(bench.cached_blocks("abc"), 3);
  EXPECT_EQ(bench.cached_blocks("def"), 2);
}

TEST(Engine, PromptsShareThePrefillRateAndSkipWhatIsCached) {
  Bench bench({.prefill_rate = 1});
  const Sequence& first = bench.add("ab");
  const Sequence& unrelated = bench.add("x");
  const Sequence& repeated = bench.add("ab");
  EXPECT_EQ(bench.engine.waiting(), 2);
  EXPECT_EQ(bench.finish(first), 9s);
  EXPECT_EQ(bench.finish(unrelated), 5s);
  EXPECT_EQ(bench.finish(repeated), 1s);
  EXPECT_EQ(bench.engine.totals().queue.sum, 9 + 14);
}

TEST(Engine, DecodingSlowsAsTheBatchGrows) {
  Bench bench({.decode_time = 10ms, .decode_growth = 1ms});
  EXPECT_EQ(bench.finish(bench.add("a", 5)), 40ms);
  bench.add("b", 100);
  bench.add("c", 100);
  EXPECT_EQ(bench.finish(bench.add("d", 5)), 48ms);
}

TEST(Engine, WaitsForAPlaceInTheBatch) {
  Bench bench({.max_batch = 1, .decode_time = 1s});
  bench.add("a", 4);
  const Sequence& second = bench.add("b", 2);
  EXPECT_EQ(second.state, State::waiting);
  EXPECT_EQ(bench.finish(second), 4s);
}

TEST(Engine, WaitsForBlocksAndCountsSharedOnesOnce) {
  Bench bench({.kv_blocks = 8, .decode_time = 1s});
  bench.add("abc", 3);
  bench.add("abc", 3);
  EXPECT_EQ(bench.engine.kv_usage(), 5.0 / 8);
  const Sequence& other = bench.add("xyz", 3);
  EXPECT_EQ(other.state, State::waiting);
  EXPECT_EQ(bench.finish(other), 4s);
  EXPECT_EQ(bench.engine.kv_usage(), 0);
}

TEST(Engine, AnAdapterWithoutASlotLetsOthersPass) {
  Bench bench({.max_loras = 1, .decode_time = 1s});
  bench.add("a", 2, "first");
  const Sequence& blocked = bench.add("b", 2, "second");
  EXPECT_EQ(bench.add("c", 2).state, State::decoding);
  EXPECT_EQ(blocked.state, State::waiting);
  EXPECT_EQ(bench.finish(blocked), 2s);
}

TEST(Engine, AnAbortedPrefillCachesNothingAndFreesTheEngine) {
  Bench bench({.prefill_rate = 1});
  Sequence& left = bench.add("ab");
  const Sequence& next = bench.add("ab");
  bench.pass(2s);
  bench.engine.abort(left, bench.time);
  EXPECT_EQ(bench.finish(next), 9s);
}

TEST(Engine, TimeStandsStillWhilePaused) {
  Bench bench({.decode_time = 1s});
  const Sequence& sequence = bench.add("a", 3);
  bench.engine.pause(bench.time);
  bench.pass(1h);
  EXPECT_EQ(sequence.generated, 1);
  bench.engine.resume(bench.time);
  EXPECT_EQ(bench.finish(sequence), 2s);
}

RC_GTEST_PROP(Engine, KeepsItsLimitsAndEndsEmpty, ()) {
  Bench bench({.kv_blocks = 12, .max_batch = 3, .prefill_rate = 100, .decode_time = 10ms});
  for (int steps = *rc::gen::inRange(1, 100); steps > 0; --steps) {
    const auto letters =
        *rc::gen::container<std::string>(*rc::gen::inRange(0UZ, 8UZ), rc::gen::element('a', 'b'));
    bench.add(letters, *rc::gen::inRange(0UZ, 12UZ), *rc::gen::element<std::string>("", "x", "y"));
    bench.pass(1ms * *rc::gen::inRange(0, 200));
    bench.engine.abort(bench.sequences[*rc::gen::inRange(0UZ, bench.sequences.size())], bench.time);
    RC_ASSERT(bench.engine.running() <= 3U);
    RC_ASSERT(bench.engine.running_adapters().size() <= 1U);
    RC_ASSERT(bench.engine.kv_usage() <= 1.0);
  }
  bench.pass(1h);
  RC_ASSERT(std::ranges::all_of(bench.sequences, &Sequence::ended));
  RC_ASSERT(bench.engine.running() + bench.engine.waiting() == 0U);
  RC_ASSERT(bench.engine.kv_usage() == 0.0);
}

TEST(Runner, FollowsTheLoopsClock) {
  Loop loop(Loop::Time::simulated);
  Runner runner({.block_size = block, .decode_time = 1min});
  Sequence sequence;
  describe(sequence, "a", 61);
  const Instant start = now();
  runner.change([&](Engine& engine) { engine.add(sequence, start); });
  block_on(runner.until_idle());
  EXPECT_EQ(now() - start, 1h);
}

}  // namespace
}  // namespace drover::sim
