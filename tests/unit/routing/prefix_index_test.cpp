#include "routing/prefix_index.h"

#include "tests/unit/routing/pool.h"

namespace drover::routing {
namespace {

RC_GTEST_PROP(PrefixIndex, FindsASharedStartToWithinABlock, ()) {
  const auto shared = *rc::gen::inRange<std::size_t>(0, 20'000);
  PrefixIndex index;
  index.insert(prompt_of({{1, shared}, {2, 3000}}), 0);
  const std::size_t matched = index.match(prompt_of({{1, shared}, {3, 3000}}), 0);
  RC_ASSERT(matched <= shared);
  RC_ASSERT(shared - matched < std::max<std::size_t>(64, (shared / 16) + 1));
}

TEST(PrefixIndex, KeepsModelsApart) {
  PrefixIndex index;
  const Prompt prompt = prompt_of({{1, 100}});
  index.insert(prompt, hash_bytes("base"));
  EXPECT_EQ(index.match(prompt, hash_bytes("base")), 100U);
  EXPECT_EQ(index.match(prompt, hash_bytes("adapter")), 0U);
}

TEST(PrefixIndex, IsSizedInTokensAndEvictsTailsFirst) {
  PrefixIndex index;
  index.set_capacity(1024);
  const Prompt old = prompt_of({{1, 768}});
  index.insert(old, 0);
  index.insert(prompt_of({{2, 768}}), 0);
  EXPECT_EQ(index.match(old, 0), 256U);
}

TEST(PrefixIndex, AHotPromptNeitherAgesNorPushesOthersOut) {
  PrefixIndex index;
  index.set_capacity(10'000);
  const Prompt hot = prompt_of({{1, 512}});
  const Prompt cold = prompt_of({{2, 512}});
  index.insert(cold, 0);
  for (int i = 0; i < 100; ++i) index.insert(hot, 0);
  EXPECT_EQ(index.match(cold, 0), 512U);
  for (int i = 0; i < 10'000; ++i) index.insert(hot, 0);
  EXPECT_EQ(index.match(cold, 0), 512U);

  for (int label = 3; label < 100; ++label) {
    index.insert(prompt_of({{label, 512}}), 0);
    EXPECT_EQ(index.match(hot, 0), 512U);
    index.insert(hot, 0);
  }
  EXPECT_EQ(index.match(cold, 0), 0U);
}

}  // namespace
}  // namespace drover::routing
