#include "routing/balancer.h"

#include <list>
#include <thread>

#include "tests/support/check.h"

namespace drover::routing {
namespace {

// Each section is a run of text that no other label gives.
Prompt prompt_of(const std::vector<std::pair<int, std::size_t>>& sections) {
  std::string text;
  for (const auto& [label, tokens] : sections) {
    for (std::size_t i = 0; i < tokens; ++i) text += fmt::format("{:04x}", label);
  }
  Prompt prompt;
  prompt.add_text(text, text.size());
  return prompt;
}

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

class Picking : public testing::Test {
 protected:
  Picking() {
    for (int i = 0; i < 4; ++i)
      route.endpoints.push_back(std::make_shared<Endpoint>(std::to_string(i), net::Origin()));
  }

  // The request ends at once.
  Endpoint& send(const Prompt& prompt) { return *must(balancer.pick(route, prompt)).endpoint(); }
  void keep_open(const Prompt& prompt) { open.push_back(must(balancer.pick(route, prompt))); }

  std::vector<std::uint32_t> in_flight() const {
    std::vector<std::uint32_t> counts;
    counts.reserve(route.endpoints.size());
    for (const auto& endpoint : route.endpoints) counts.push_back(endpoint->in_flight());
    return counts;
  }

  Balancer balancer;
  Route route;
  std::list<Assignment> open;
};

TEST_F(Picking, ConversationsSpreadOutAndThenStay) {
  std::array<Endpoint*, 4> homes{};
  for (int user = 0; user < 4; ++user) homes[user] = &send(prompt_of({{user, 500}}));
  EXPECT_EQ(std::set(homes.begin(), homes.end()).size(), 4U);
  for (int user = 3; user >= 0; --user)
    EXPECT_EQ(&send(prompt_of({{user, 500}, {99, 200}})), homes[user]);
}

TEST_F(Picking, ABurstOfNewPromptsSpreadsEvenly) {
  for (int i = 0; i < 40; ++i) keep_open(prompt_of({{i, 300}}));
  EXPECT_THAT(in_flight(), testing::Each(10U));
  open.clear();
  EXPECT_THAT(in_flight(), testing::Each(0U));
}

TEST_F(Picking, ASharedPrefixDoesNotPullABurstToOneEndpoint) {
  send(prompt_of({{1000, 50'000}}));
  for (int i = 0; i < 40; ++i) keep_open(prompt_of({{1000, 50'000}, {i, 10}}));
  EXPECT_THAT(in_flight(), testing::Each(testing::AllOf(testing::Ge(6U), testing::Le(14U))));
}

TEST_F(Picking, ALongPrefillIsAvoidedUntilItsFirstToken) {
  keep_open(prompt_of({{1, 40'000}}));
  for (int i = 2; i < 11; ++i) keep_open(prompt_of({{i, 100}}));
  EXPECT_EQ(open.front().endpoint()->in_flight(), 1U);
  open.front().prefill_done();
  EXPECT_EQ(&send(prompt_of({{50, 100}})), open.front().endpoint().get());
}

TEST_F(Picking, AQueueOrAFullCacheOutweighsAShortMatch) {
  for (const engine::Load load :
       {engine::Load{.waiting = 2, .running = 1}, engine::Load{.cache_use = 0.99}}) {
    const Prompt prompt = prompt_of({{static_cast<int>(load.waiting), 200}});
    Endpoint& home = send(prompt);
    balancer.report(home, load, 0);
    EXPECT_NE(&send(prompt), &home);
    balancer.report(home, {}, 0);
  }
}

TEST_F(Picking, OurOwnRequestsAreNotCountedTwiceOrAfterTheyEnd) {
  const Prompt prompt = prompt_of({{1, 200}});
  Endpoint& home = send(prompt);
  balancer.report(home, {.waiting = 20, .running = 30}, 50);
  EXPECT_EQ(&send(prompt), &home);
}

TEST_F(Picking, EjectedEndpointsComeLastAndTriedOnesNever) {
  const Prompt prompt = prompt_of({{1, 5000}});
  Endpoint& home = send(prompt);
  home.note_failure();
  home.note_failure();
  home.note_success();
  home.note_failure();
  home.note_failure();
  EXPECT_FALSE(home.ejected());
  home.note_failure();

  std::vector<std::shared_ptr<Endpoint>> tried;
  while (const auto picked = balancer.pick(route, prompt, tried))
    tried.push_back(picked->endpoint());
  ASSERT_EQ(tried.size(), 4U);
  EXPECT_EQ(tried.back().get(), &home);
}

TEST_F(Picking, ThreadsSeeEachOthersPicks) {
  std::array<std::list<Assignment>, 4> held;
  {
    std::list<std::jthread> threads;
    for (auto& mine : held) {
      threads.emplace_back([&] {
        for (int i = 0; i < 1000; ++i) mine.push_back(must(balancer.pick(route, Prompt())));
      });
    }
  }
  EXPECT_THAT(in_flight(), testing::Each(1000U));
}

}  // namespace
}  // namespace drover::routing
