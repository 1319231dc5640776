// Every target with its seeds and blind mutations of them. `./dev fuzz` goes deeper.
#include <gtest/gtest.h>

#include "base/log.h"
#include "tests/fuzz/target.h"

namespace drover::fuzz {
namespace {

constexpr int mutations_per_target = 3000;

std::string mutated(std::string text, std::mt19937& random) {
  static constexpr std::string_view words[] = {
      "-1", "0",  "1e999", "9223372036854775808", "null", "[]", "{}",
      "\"", "\\", "\n",    "\xFF\xFF\xFF\xFF"};
  for (auto edits = 1 + (random() % 3); edits > 0; --edits) {
    const std::size_t at = random() % (text.size() + 1);
    const std::size_t count = random() % 8;
    switch (random() % 4) {
      case 0:
        text.erase(at, count);
        break;
      case 1:
        text.replace(at, 1, 1, static_cast<char>(random()));
        break;
      case 2:
        text.replace(at, count, words[random() % std::size(words)]);
        break;
      default:
        text.insert(at, text.substr(random() % (text.size() + 1), 4 * count));
    }
  }
  return text;
}

class Parser : public testing::TestWithParam<std::size_t> {};

TEST_P(Parser, KeepsItsPropertiesUnderMutation) {
  const Target target = all_targets().at(GetParam());
  SCOPED_TRACE(target.name);
  const log::Writer quiet(log::Level::error, log::Format::text);
  ASSERT_FALSE(target.seeds.empty());
  for (const std::string& seed : target.seeds) ASSERT_NO_THROW(target.run(seed)) << seed;
  std::mt19937 random(GetParam());
  for (int round = 0; round < mutations_per_target; ++round) {
    const std::string input = mutated(target.seeds[random() % target.seeds.size()], random);
    ASSERT_NO_THROW(target.run(input)) << testing::PrintToString(input);
  }
}

INSTANTIATE_TEST_SUITE_P(All, Parser, testing::Range<std::size_t>(0, all_targets().size()));

}  // namespace
}  // namespace drover::fuzz
