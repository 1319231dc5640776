#include <thread>

#include "routing/request.h"
#include "routing/soonest_first_token.h"
#include "tests/unit/routing/pool.h"

namespace drover::routing {
namespace {

using testing::AllOf;
using testing::Each;
using testing::Ge;
using testing::Le;

class Picking : public testing::Test, public Loop, public TestRouter {
 protected:
  Picking() : Loop(Time::simulated), TestRouter(4) {}

  void set_role(std::size_t port, const std::string& role) {
    balancer.describe(at(port), {.labels = {{std::string(role_label), role}}});
  }
};

TEST_F(Picking, ConversationsSpreadOutAndThenStay) {
  std::vector<std::size_t> homes;
  std::array<int, 4> counts{};
  for (int user = 0; user < 200; ++user)
    ++counts[homes.emplace_back(send(prompt_of({{user, 500}})))];
  EXPECT_THAT(counts, Each(AllOf(Ge(30), Le(70))));
  for (int user = 0; user < 200; ++user)
    EXPECT_EQ(send(prompt_of({{user, 500}, {999, 200}})), homes[user]);
}

TEST_F(Picking, AConversationStaysWhereLoadOnceSentIt) {
  const Prompt first = prompt_of({{1, 500}});
  const std::size_t home = TestRouter(4).send(first);
  balancer.report(at(home), engine::Load{.waiting = 9}, 0);
  const std::size_t diverted = send(first);
  EXPECT_NE(diverted, home);
  balancer.report(at(home), engine::Load(), 0);
  EXPECT_EQ(send(prompt_of({{1, 500}, {2, 200}})), diverted);
}

TEST_F(Picking, ABurstOfNewPromptsSpreadsEvenly) {
  for (int i = 0; i < 40; ++i) keep_open(prompt_of({{i, 300}}));
  EXPECT_THAT(in_flight(), Each(10U));
  open.clear();
  EXPECT_THAT(in_flight(), Each(0U));
}

TEST_F(Picking, ASharedPrefixDoesNotPullABurstToOneEndpoint) {
  send(prompt_of({{1000, 50'000}}));
  for (int i = 0; i < 40; ++i) keep_open(prompt_of({{1000, 50'000}, {i, 10}}));
  EXPECT_THAT(in_flight(), Each(AllOf(Ge(6U), Le(14U))));
}

TEST_F(Picking, ACrowdDoesNotDriveAConversationFromItsOwnCache) {
  const std::size_t home = send(prompt_of({{1, 20'000}}));
  balancer.report(at(home), engine::Load{.running = 20}, 0);
  EXPECT_EQ(send(prompt_of({{1, 20'000}, {2, 100}})), home);
}

TEST_F(Picking, ALongPrefillIsAvoidedUntilItsFirstToken) {
  keep_open(prompt_of({{1, 40'000}}));
  for (int i = 2; i < 11; ++i) keep_open(prompt_of({{i, 100}}));
  EXPECT_EQ(open.front().endpoint()->in_flight(), 1U);
  open.front().first_byte();
  EXPECT_EQ(send(prompt_of({{50, 100}})), port_of(open.front()));
}

TEST_F(Picking, AQueueOrAFullCacheOutweighsAShortMatch) {
  for (const engine::Load& load :
       {engine::Load{.waiting = 2, .running = 1}, engine::Load{.running = 1, .cache_use = 0.99}}) {
    const Prompt prompt = prompt_of({{static_cast<int>(load.waiting), 200}});
    const std::size_t home = send(prompt);
    balancer.report(at(home), load, 0);
    EXPECT_NE(send(prompt), home);
    balancer.report(at(home), std::nullopt, 0);
  }
}

TEST_F(Picking, OurOwnRequestsAreNotCountedTwiceOrAfterTheyEnd) {
  const Prompt prompt = prompt_of({{1, 200}});
  const std::size_t home = send(prompt);
  balancer.report(at(home), engine::Load{.waiting = 20, .running = 30, .cache_use = 1}, 50);
  EXPECT_EQ(send(prompt), home);
}

TEST_F(Picking, LargerCachesAreHomeToMoreConversations) {
  for (std::size_t port = 0; port < 4; ++port)
    balancer.report(at(port), engine::Load{.cache_tokens = port == 0 ? 300'000U : 100'000U}, 0);
  int at_largest = 0;
  for (int user = 0; user < 1000; ++user) at_largest += send(prompt_of({{user, 200}})) == 0 ? 1 : 0;
  EXPECT_THAT(at_largest, AllOf(Ge(440), Le(560)));
}

TEST_F(Picking, EjectedEndpointsComeLastAndTriedOnesNever) {
  const Prompt prompt = prompt_of({{1, 5000}});
  Endpoint& home = at(send(prompt));
  home.note_failure();
  home.note_failure();
  home.note_success();
  home.note_failure();
  home.note_failure();
  EXPECT_FALSE(home.ejected());
  home.note_failure();

  std::vector<std::shared_ptr<Endpoint>> tried;
  while (const auto picked = balancer.pick(route, {.prompt = &prompt, .tried = tried}))
    tried.push_back(picked->endpoint());
  ASSERT_EQ(tried.size(), 4U);
  EXPECT_EQ(tried.back().get(), &home);
}

TEST_F(Picking, ASubsetIsKeptToWithItsPorts) {
  const Prompt prompt;
  const auto within = [&](const std::vector<std::string_view>& subset) {
    return balancer.pick(route, {.prompt = &prompt, .subset = subset}).transform(port_of);
  };
  EXPECT_EQ(within({"10.0.0.1:2", "10.0.0.9:1"}), 2U);
  EXPECT_TRUE(within({"10.0.0.1"}));
  EXPECT_EQ(within({}), std::unexpected(Denial::no_endpoints));
  EXPECT_EQ(within({"10.0.0.1:7"}), std::unexpected(Denial::no_endpoints));
}

TEST_F(Picking, OnlyIfCachedCountsNothingWhenItMisses) {
  const Prompt prompt = prompt_of({{1, 100}});
  const Query query{.prompt = &prompt, .only_if_cached = true};
  for (int i = 0; i < 2; ++i) EXPECT_EQ(balancer.pick(route, query).error(), Denial::not_cached);
  const std::size_t home = send(prompt);
  EXPECT_EQ(port_of(pick(query)), home);
}

TEST_F(Picking, LoadMovesToTheEndpointThatReallyServed) {
  Assignment& request = keep_open(prompt_of({{1, 500}}));
  const std::size_t other = (port_of(request) + 1) % 4;
  request.served_by(route.endpoints[other]);
  EXPECT_EQ(std::ranges::count(in_flight(), 0U), 3);
  EXPECT_EQ(in_flight()[other], 1U);
  open.clear();
  EXPECT_THAT(in_flight(), Each(0U));
}

TEST_F(Picking, ALongPrefillIsSplitOffAndCountsThereUntilTheFirstToken) {
  set_role(0, "prefill");
  set_role(1, "encode");
  set_role(2, "decode");
  const Prompt prompt = prompt_of({{1, 5000}});
  Assignment& request = keep_open(prompt);
  EXPECT_GE(port_of(request), 2U);
  EXPECT_EQ(request.directions().prefiller.get(), &at(0));
  EXPECT_EQ(at(0).in_flight(), 1U);
  request.first_byte();
  EXPECT_EQ(at(0).in_flight(), 0U);

  EXPECT_FALSE(keep_open(prompt).directions().prefiller) << "the decoder has it cached";
  EXPECT_FALSE(keep_open(prompt_of({{2, 100}})).directions().prefiller);
  at(0).eject();
  EXPECT_FALSE(keep_open(prompt_of({{3, 5000}})).directions().prefiller);
}

TEST_F(Picking, AnEjectedDecoderIsBetterThanNone) {
  for (std::size_t port = 0; port < 3; ++port) set_role(port, "prefill");
  at(3).eject();
  EXPECT_EQ(send(prompt_of({{1, 5000}})), 3U);
}

TEST_F(Picking, DrainsAndALapsedLeaseCloseEndpoints) {
  balancer.describe(at(0), {.drained = true});
  balancer.describe(at(1), {.drained_models = {"adapter"}});
  balancer.describe(at(2), {.may_sleep = true});
  const auto used_by = [&](std::string_view model) {
    const Prompt prompt;
    std::set<std::size_t> ports;
    for (int i = 0; i < 8; ++i) ports.insert(port_of(pick({.prompt = &prompt, .model = model})));
    return ports;
  };
  balancer.set_lease_expiry(drover::now() + 1s);
  EXPECT_EQ(used_by("base"), (std::set<std::size_t>{1, 2, 3}));
  block_on(sleep_for(1s));
  EXPECT_EQ(used_by("adapter"), (std::set<std::size_t>{3}));
}

TEST_F(Picking, ThreadsSeeEachOthersPicks) {
  std::array<std::list<Assignment>, 4> held;
  {
    std::list<std::jthread> threads;
    for (auto& mine : held) {
      threads.emplace_back([&] {
        const Loop loop;
        const Prompt prompt;
        for (int i = 0; i < 1000; ++i) mine.push_back(pick({.prompt = &prompt}));
      });
    }
  }
  EXPECT_THAT(in_flight(), Each(1000U));
}

TEST(LargePool, FindsConversationsThatLoadSentAwayFromHome) {
  const Loop loop;
  TestRouter router(500);
  std::vector<std::size_t> places;
  places.reserve(1000);
  for (int user = 0; user < 1000; ++user)
    places.push_back(TestRouter::port_of(router.keep_open(prompt_of({{user, 1000}}))));
  EXPECT_THAT(router.in_flight(), Each(AllOf(Ge(1U), Le(3U))));
  router.open.clear();
  int found = 0;
  for (int user = 0; user < 1000; ++user)
    found += router.send(prompt_of({{user, 1000}, {9999, 100}})) == places[user] ? 1 : 0;
  EXPECT_EQ(found, 1000);
}

TEST(LargePool, HasTheSameHomesAsAFullSearchAndFindsItsLastHealthyEndpoint) {
  const Loop loop;
  TestRouter sampling(500);
  TestRouter searching(500);
  searching.route.address_hashes.clear();
  for (int user = 0; user < 50; ++user)
    EXPECT_EQ(sampling.send(prompt_of({{user, 300}})), searching.send(prompt_of({{user, 300}})));
  for (std::size_t port = 0; port < 499; ++port) sampling.at(port).eject();
  for (int user = 0; user < 10; ++user) EXPECT_EQ(sampling.send(prompt_of({{user, 300}})), 499U);
}

TEST(Fallbacks, AreTheNextBestAndScoresRankThem) {
  const Loop loop;
  TestRouter router(4, {}, std::make_unique<SoonestFirstToken>(2));
  router.balancer.policy().emit_scores = true;
  for (std::uint32_t port = 0; port < 4; ++port)
    router.balancer.report(router.at(port), engine::Load{.running = 9 - (3 * port)}, 0);
  const Assignment& request = router.keep_open(Prompt());
  EXPECT_EQ(TestRouter::port_of(request), 3U);
  EXPECT_THAT(request.directions().fallbacks,
              testing::ElementsAre(router.route.endpoints[2], router.route.endpoints[1]));
  const auto& scores = request.directions().scores;
  ASSERT_EQ(scores.size(), 4U);
  EXPECT_EQ(scores.front(), std::pair(std::string("10.0.0.1:3"), 1.0));
  EXPECT_LT(scores[3].second, scores[2].second);
}

// Each turn goes through a router that has seen nothing, and lists the endpoints in another order.
RC_GTEST_PROP(Replicas, AgreeOnAChatsHomeWhateverItsLengths, ()) {
  const Loop loop;
  const auto text = [] { return std::string(*rc::gen::inRange<std::size_t>(1, 1500), 'x'); };
  std::string messages = *rc::gen::arbitrary<bool>()
                             ? fmt::format(R"({{"role":"system","content":"{}"}},)", text())
                             : "";
  std::set<std::size_t> homes;
  for (int turn = 0; turn < 3; ++turn) {
    messages += fmt::format(R"({{"role":"user","content":"{:<128}"}})", text());
    TestRouter router(8);
    std::ranges::rotate(router.route.endpoints, router.route.endpoints.begin() + turn);
    const std::string body = fmt::format(R"({{"model":"m","messages":[{}]}})", messages);
    homes.insert(router.send(parse_request(*api_for("/v1/chat/completions"), body)->prompt));
    messages += fmt::format(R"(,{{"role":"assistant","content":"{}"}},)", text());
  }
  RC_ASSERT(homes.size() == 1U);
}

}  // namespace
}  // namespace drover::routing
