#include "kube/labels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/interner.h"
#include "kube/label_index.h"
#include "kube/selector.h"

namespace drover::kube {
namespace {

Labels decoded_labels(const json::value& from) { return decode<Labels>(from).value(); }

TEST(Labels, ThatAreDecodedAlikeUseOneMapUntilOneChanges) {
  const Labels first = decoded_labels({{"app", "chat"}, {"tier", "a"}});
  Labels second = decoded_labels({{"tier", "a"}, {"app", "chat"}});
  second.erase("absent");
  second.erase_if([](const auto&) { return false; });
  EXPECT_EQ(&first.map(), &second.map());

  second["app"] = "other";
  EXPECT_EQ(value_of(first, "app"), "chat");
  EXPECT_EQ(decoded_labels({{"app", "chat"}, {"tier", "a"}}), first);
}

TEST(Labels, TakeAKeyThatPointsIntoTheirSharedMap) {
  const std::string key(40, 'k');
  Labels labels = decoded_labels({{key, "v"}});
  EXPECT_EQ(labels.erase(labels.begin()->first), 1);
  EXPECT_TRUE(labels.empty());
}

RC_GTEST_PROP(Labels, BehaveAsMapsDoHoweverTheyAreCopiedAndShared,
              (const std::vector<std::array<std::uint8_t, 3>>& steps)) {
  std::array<Labels, 3> labels;
  std::array<Labels::Map, 3> maps;
  for (const auto& [action, place, argument] : steps) {
    Labels& ours = labels.at(place % 3);
    Labels::Map& theirs = maps.at(place % 3);
    const std::string key = std::to_string(argument % 2);
    const std::string value = std::to_string(argument % 3);
    switch (action % 6) {
      case 0:
        ours[key] = theirs[key] = value;
        break;
      case 1:
        RC_ASSERT(ours.emplace(key, value).second == theirs.emplace(key, value).second);
        break;
      case 2:
        RC_ASSERT(ours.erase(key) == theirs.erase(key));
        break;
      case 3:
        ours = labels.at(argument % 3);
        theirs = maps.at(argument % 3);
        break;
      case 4:
        ours.add(labels.at(argument % 3));
        theirs.insert_range(maps.at(argument % 3));
        break;
      default:
        ours.share();
    }
    RC_ASSERT(std::ranges::equal(labels, maps, {}, &Labels::map));
  }
}

Labels labels_from(std::uint8_t bits) {
  Labels labels;
  for (const char* key : {"a", "b", "c"}) {
    if (bits % 4 != 0) labels[key] = std::string(bits % 4 - 1, 'x');
    bits /= 4;
  }
  return labels;
}

RC_GTEST_PROP(LabelIndexes, MissNoMatchAndKeepNothingThatWasErased,
              (const std::vector<std::uint8_t>& seeds, std::uint8_t asked)) {
  LabelIndex<std::uint8_t> pods;
  SelectorIndex<std::uint8_t> selectors;
  for (const std::uint8_t& seed : seeds) {
    pods.add(seed < 200 ? "ours" : "other", labels_from(seed), &seed);
    selectors.add(seed < 200 ? "ours" : "other", labels_from(seed), &seed);
  }
  for (const std::uint8_t& seed : seeds) {
    if (seed >= 64) continue;
    pods.erase("ours", labels_from(seed), &seed);
    selectors.erase("ours", labels_from(seed), &seed);
  }
  const Labels other = labels_from(asked);
  for (const std::uint8_t& seed : seeds) {
    const bool is_there = seed >= 64 && seed < 200;
    const auto as_pod = std::ranges::count(pods.candidates("ours", other), &seed);
    const auto as_selector = std::ranges::count(selectors.candidates("ours", other), &seed);
    if (!is_there || has_labels(labels_from(seed), other)) RC_ASSERT(as_pod == (is_there ? 1 : 0));
    if (!is_there || has_labels(other, labels_from(seed)))
      RC_ASSERT(as_selector == (is_there ? 1 : 0));
  }
}

TEST(LabelIndexes, GoByTheRarestLabel) {
  const std::array<int, 100> things{};
  LabelIndex<int> pods;
  SelectorIndex<int> selectors;
  for (const int& thing : things) {
    const Labels labels{{"all", "true"}, {"one", std::to_string(&thing - things.data())}};
    pods.add("ns", labels, &thing);
    selectors.add("ns", labels, &thing);
  }
  const Labels seventh{{"all", "true"}, {"one", "7"}};
  EXPECT_THAT(pods.candidates("ns", seventh), testing::ElementsAre(&things[7]));
  EXPECT_THAT(selectors.candidates("ns", seventh), testing::ElementsAre(&things[7]));
}

TEST(Interner, ForgetsWhatNobodyHoldsAndIsNotFooledByAHash) {
  Interner<int> interner;
  const auto held = interner.share(std::make_shared<int>(-1), 0);
  for (int i = 1; i < 10'000; ++i)
    interner.share(std::make_shared<int>(i), static_cast<std::size_t>(i));
  EXPECT_LT(interner.size(), 100);
  EXPECT_EQ(interner.share(std::make_shared<int>(-1), 0), held);
  EXPECT_EQ(*interner.share(std::make_shared<int>(7), 0), 7);
}

}  // namespace
}  // namespace drover::kube
