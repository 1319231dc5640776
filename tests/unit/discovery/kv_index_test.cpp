#include "routing/kv_index.h"

#include <numeric>

#include "discovery/kv_ledger.h"
#include "tests/support/check.h"

namespace drover::discovery {
namespace {

using routing::KvIndex;
using routing::TokenPrompt;
using Outcome = KvLedger::Outcome;
using Medium = KvIndex::Medium;

constexpr std::uint32_t block_tokens = 16;

std::vector<std::uint32_t> counting(std::uint32_t from, std::uint32_t count) {
  std::vector<std::uint32_t> ids(count);
  std::ranges::iota(ids, from);
  return ids;
}

// Blocks `first` to `end` of the prompt 0, 1, 2..., which the engine calls by their places.
KvEvent blocks(std::uint32_t first, std::uint32_t end, Medium medium = Medium::gpu) {
  KvEvent event{.medium = medium,
                .tokens = counting(first * block_tokens, (end - first) * block_tokens),
                .block_size = block_tokens};
  event.hashes.assign_range(counting(first, end - first));
  if (first > 0) event.parent = first - 1;
  return event;
}

struct Followed {
  Outcome store(const KvEvent& event) { return pass_on(ledger.store(event, changes)); }
  Outcome remove(const KvEvent& event) { return pass_on(ledger.remove(event, changes)); }
  Outcome pass_on(Outcome outcome) {
    index.apply(std::exchange(changes, {}), ledger.block_size());
    return outcome;
  }
  std::uint32_t match() const { return index.match(TokenPrompt(counting(0, 1000))); }

  KvLedger ledger{true};
  KvIndex index{0s};
  KvLedger::Changes changes;
};

TEST(KvIndex, MatchesWholeBlocksUpToTheFirstThatIsMissing) {
  Followed engine;
  engine.store(blocks(0, 3));
  engine.store(blocks(3, 10));
  EXPECT_EQ(engine.match(), 160);
  EXPECT_EQ(engine.index.match(TokenPrompt(counting(0, 47))), 32);
  EXPECT_EQ(engine.index.match(TokenPrompt(counting(16, 100))), 0);
  engine.remove(blocks(5, 6));
  EXPECT_EQ(engine.match(), 80);
  engine.store(blocks(5, 6));
  EXPECT_EQ(engine.match(), 160);
}

TEST(KvIndex, KeepsAdaptersAndSaltsApart) {
  Followed engine;
  KvEvent event = blocks(0, 2);
  event.adapter = "sql";
  event.salts = {{0, "pepper"}};
  engine.store(event);
  const auto ids = counting(0, 32);
  EXPECT_EQ(engine.index.match(TokenPrompt(ids, "sql", "pepper")), 32);
  EXPECT_EQ(engine.index.match(TokenPrompt(ids, "sql")), 0);
  EXPECT_EQ(engine.index.match(TokenPrompt(ids, "", "pepper")), 0);
}

TEST(KvIndex, WeighsOffloadedBlocksLess) {
  Followed engine;
  engine.store(blocks(0, 10));
  KvEvent copied = blocks(0, 10, Medium::offloaded);
  copied.tokens.clear();
  EXPECT_EQ(engine.store(copied), Outcome::applied);
  EXPECT_EQ(engine.match(), 160);
  engine.remove(blocks(5, 10));
  EXPECT_EQ(engine.match(), 80 + 64);
}

TEST(KvIndex, KeepsABlockUntilItsLastCopyGoes) {
  Followed engine;
  engine.store(blocks(0, 2));
  engine.store(blocks(0, 2));
  engine.remove(blocks(0, 2));
  EXPECT_EQ(engine.match(), 32);
  engine.remove(blocks(0, 2));
  EXPECT_EQ(engine.match(), 0);
}

TEST(KvIndex, ExpectsAPromptForAWhile) {
  const Loop loop(Loop::Time::simulated);
  KvIndex index(2s);
  const TokenPrompt prompt(counting(0, 10'000));
  for (std::uint32_t i = 1; i < 1000; ++i) index.expect(TokenPrompt(counting(i, 1000)), now());
  index.expect(prompt, now());
  EXPECT_THAT(index.match(prompt), testing::AllOf(testing::Gt(8750), testing::Le(10'000)));
  EXPECT_EQ(index.match(TokenPrompt(counting(0, 40))), 32);
  block_on(sleep_for(2s));
  EXPECT_EQ(index.match(prompt), 0);
}

RC_GTEST_PROP(KvIndex, AgreesWithAWalkOfEveryBlock,
              (const std::vector<std::pair<bool, std::uint8_t>>& steps)) {
  constexpr std::uint32_t length = 40;
  Followed engine;
  engine.store(blocks(0, length));
  std::vector<int> copies(length, 1);
  for (const auto& [stores, number] : steps) {
    const std::uint32_t block = number % length;
    const KvEvent event = blocks(block, block + 1);
    if ((stores ? engine.store(event) : engine.remove(event)) == Outcome::applied) {
      copies[block] += stores ? 1 : -1;
    }
    RC_ASSERT(engine.match() / block_tokens == std::ranges::find(copies, 0) - copies.begin());
  }
}

TEST(KvLedger, DropsWhatItCannotPlace) {
  struct Case {
    std::string_view name;
    void (*spoil)(KvEvent&);
    Outcome outcome;
    bool complete;
  };
  const Case cases[] = {
      {"unknown parent", [](KvEvent& e) { e.parent = 99; }, Outcome::unknown_parent, false},
      {"a token short", [](KvEvent& e) { e.tokens.pop_back(); }, Outcome::odd_size, false},
      {"another size", [](KvEvent& e) { e.block_size = 0; }, Outcome::odd_size, false},
      {"another group", [](KvEvent& e) { e.group = 1; }, Outcome::other_group, true},
      {"a window", [](KvEvent& e) { e.whole_prefixes = false; }, Outcome::other_group, true},
      {"too many", [](KvEvent& e) { e = blocks(1, 9); }, Outcome::full, false},
  };
  for (const Case& c : cases) {
    Followed engine{.ledger = KvLedger(true, 8)};
    engine.store(blocks(0, 1));
    KvEvent event = blocks(1, 2);
    c.spoil(event);
    EXPECT_EQ(engine.store(event), c.outcome) << c.name;
    EXPECT_EQ(engine.ledger.complete(), c.complete) << c.name;
    EXPECT_EQ(engine.match(), block_tokens) << c.name;
  }
}

TEST(KvLedger, IgnoresRemovalsFromOtherGroups) {
  Followed engine;
  KvEvent event = blocks(0, 2);
  engine.store(event);
  event.group = 1;
  EXPECT_EQ(engine.remove(event), Outcome::other_group);
  EXPECT_EQ(engine.match(), 32);
}

TEST(KvLedger, IsCompleteOnceTheCacheHasTurnedOver) {
  Followed engine{.ledger = KvLedger(false)};
  engine.store(blocks(0, 10));
  engine.remove(blocks(6, 10));
  EXPECT_EQ(engine.remove(blocks(20, 21)), Outcome::unknown_block);
  engine.remove(blocks(4, 6));
  EXPECT_FALSE(engine.ledger.complete());
  engine.remove(blocks(2, 4));
  EXPECT_TRUE(engine.ledger.complete());
}

}  // namespace
}  // namespace drover::discovery
