#include "tests/unit/routing/flow.h"

#include <thread>

namespace drover::routing {
namespace {

FlowOptions one_at_a_time() {
  return {.queueing = true, .detector = {.kind = Detector::Kind::requests, .max_requests = 1}};
}

TEST_F(Flow, HigherPrioritiesGoFirstAndTenantsTakeTurns) {
  start(one_at_a_time());
  ask("x0");
  ask("z1", {.priority = -1});
  for (const char* name : {"a1", "a2", "a3", "b1", "c1", "b2"}) ask(name);
  ask("a9", {.priority = 5});
  EXPECT_EQ(router->balancer.demand().at("m"), (Demand{.waiting = 8, .running = 1}));
  EXPECT_EQ(serve_all(), (Names{"x0", "a9", "a1", "b1", "c1", "a2", "b2", "a3", "z1"}));
  EXPECT_TRUE(router->balancer.demand().empty());
  EXPECT_TRUE(router->balancer.queues().empty());
}

TEST_F(Flow, GlobalStrictFollowsTheOrderingAlone) {
  FlowOptions options = one_at_a_time();
  options.default_band = {.fairness = BandOptions::Fairness::global_strict,
                          .ordering = BandOptions::Ordering::ttft_target};
  start(options);
  ask("x0");
  ask("a1");
  ask("b1", {.ttft_target = 9s});
  ask("a2");
  ask("b2", {.ttft_target = 1s});
  EXPECT_EQ(serve_all(), (Names{"x0", "b2", "b1", "a1", "a2"}));
}

TEST_F(Flow, TheEndOfARequestReleasesTheNextWithNoTimePassing) {
  start(one_at_a_time());
  ask("a1");
  ask("a2");
  clients.pop_front();
  EXPECT_EQ(router->balancer.demand().at("m"), (Demand{.running = 1}));
}

TEST_F(Flow, AFullQueueCostsTheTenantWithMostWaiting) {
  FlowOptions options = one_at_a_time();
  options.default_band.max_requests = 3;
  start(options);
  for (const char* name : {"x0", "a1", "a2"}) ask(name);
  const Client& third = ask("a3");
  EXPECT_EQ(denial_of(ask("a4")), Denial::queue_full);
  ask("b1");
  EXPECT_EQ(denial_of(third), Denial::queue_full);
  EXPECT_EQ(serve_all(), (Names{"x0", "a1", "b1", "a2"}));
}

TEST_F(Flow, TheTotalLimitCostsTheLowestPriorityAndCountsBytes) {
  FlowOptions options = one_at_a_time();
  options.max_bytes = 100;
  start(options);
  ask("x0");
  const Client& low = ask("a1", {.priority = -1, .bytes = 60});
  EXPECT_EQ(denial_of(ask("b1", {.bytes = 101})), Denial::queue_full);
  EXPECT_FALSE(low.outcome);
  ask("b2", {.bytes = 60});
  EXPECT_EQ(denial_of(low), Denial::queue_full);
  EXPECT_EQ(serve_all(), (Names{"x0", "b2"}));
}

TEST_F(Flow, ANamespacesHighPrioritiesCrowdOutNoOtherNamespace) {
  start({.max_requests = 4});
  for (const char* model : {"g/m", "h/m"}) publish(model, {});
  for (int i = 0; i < 4; ++i) ask("a", {.priority = 100}, "g/m");
  const Client& greedy = clients.back();
  const Client& modest = ask("b", {.priority = -1}, "h/m");
  EXPECT_EQ(denial_of(greedy), Denial::queue_full);
  EXPECT_EQ(denial_of(ask("a", {.priority = 100}, "g/m")), Denial::queue_full);
  EXPECT_FALSE(modest.outcome);
}

TEST_F(Flow, APrefillerAloneIsNoEndpoint) {
  start({});
  router->balancer.describe(router->at(0), {.labels = {{std::string(role_label), "prefill"}}});
  const Client& held = ask("a1");
  EXPECT_FALSE(held.outcome);
  router->balancer.describe(router->at(0), {});
  settle();
  EXPECT_TRUE(runs(held));
}

TEST_F(Flow, AModelWithOneWaiterAtATimeDoesNotStarveABacklog) {
  start(one_at_a_time());
  publish("other", router->route.endpoints);
  for (const char* name : {"a0", "a1", "a2"}) ask(name);
  for (int round = 0; round < 4; ++round) {
    if (router->balancer.demand()["other"].waiting == 0) ask("b", {}, "other");
    clients.erase(std::ranges::find_if(clients, runs));
    settle();
  }
  EXPECT_EQ(router->balancer.demand()["m"].waiting, 0U);
}

TEST_F(Flow, ADrainedModelIsNotInTheWayOfOthersInItsLane) {
  start(one_at_a_time());
  ask("x0");
  const Client& adapter = ask("a1", {.model = "adapter"});
  ask("a2", {.model = "base"});
  router->balancer.describe(router->at(0), {.drained_models = {"adapter"}});
  EXPECT_EQ(serve_all(), (Names{"x0", "a2"}));
  router->balancer.describe(router->at(0), {});
  settle();
  EXPECT_TRUE(runs(adapter));
}

TEST_F(Flow, OneStuckEngineDoesNotStallTheOthers) {
  start({.queueing = true}, 2);
  router->balancer.report(router->at(0), engine::Load{.waiting = 25}, 0);
  router->balancer.report(router->at(1), engine::Load(), 0);
  EXPECT_GT(router->balancer.saturation(router->route), 1);
  EXPECT_TRUE(runs(ask("a1")));
  EXPECT_EQ(router->at(1).in_flight(), 1U);
}

TEST_F(Flow, TheWaitForRoomStartsWhenTheFirstEndpointComes) {
  FlowOptions options = one_at_a_time();
  options.ttl = 2s;
  start(options);
  publish("m", {});
  for (const char* name : {"a1", "a2"}) ask(name);
  block_on(sleep_for(5s));
  publish("m", router->route.endpoints);
  EXPECT_EQ(serve_all(), (Names{"a1", "a2"}));
}

TEST_F(Flow, ALimitForEachEndpointOutranksItsCache) {
  FlowOptions options = one_at_a_time();
  options.spare_full_endpoints = true;
  start(options, 4);
  prompt = prompt_of({{1, 5000}});
  for (int i = 0; i < 6; ++i) ask("a");
  EXPECT_THAT(router->in_flight(), testing::Each(1U));
}

TEST_F(Flow, AWaitEndsAtItsDeadlineOrWhenItsClientLeaves) {
  start(one_at_a_time());
  ask("x0");
  const Client& patient = ask("a1");
  ask("a2");
  clients.pop_back();
  EXPECT_EQ(router->balancer.demand().at("m").waiting, 1U);
  block_on(sleep_for(59s));
  EXPECT_FALSE(patient.outcome);
  block_on(sleep_for(1s));
  EXPECT_EQ(denial_of(patient), Denial::expired);
}

TEST_F(Flow, AClientThatLeavesAsItsTurnComesPassesItOn) {
  start(one_at_a_time());
  for (const char* name : {"a1", "a2", "a3"}) ask(name);
  clients.pop_front();
  clients.pop_front();  // It has an endpoint, and has not heard so.
  settle();
  EXPECT_EQ(serve_all(), Names{"a3"});
  EXPECT_EQ(router->at(0).in_flight(), 0U);
}

TEST_F(Flow, RequestsWaitForAnEndpointAndDelayNoOtherModel) {
  start(one_at_a_time());
  publish("cold", {});
  ask("a1", {}, "cold");
  ask("b1", {.priority = 1}, "cold");
  EXPECT_TRUE(runs(ask("c1")));
  publish("cold", router->route.endpoints);
  EXPECT_EQ(serve_all(), (Names{"c1", "b1", "a1"}));

  publish("cold", {});
  const Client& unlucky = ask("a2", {}, "cold");
  block_on(sleep_for(patience));
  EXPECT_EQ(denial_of(unlucky), Denial::no_endpoints);
}

TEST_F(Flow, AWaitEndsWithItsRoute) {
  start(one_at_a_time());
  ask("a1");
  const Client& waiting = ask("a2");
  routes["m"] = nullptr;
  replaced.notify_all();
  settle();
  EXPECT_EQ(denial_of(waiting), Denial::no_endpoints);
}

TEST_F(Flow, ADrainedEndpointHoldsRequestsUntilItIsBack) {
  start({});
  router->balancer.describe(router->at(0), {.drained = true});
  const Client& held = ask("a1");
  EXPECT_FALSE(held.outcome);
  router->balancer.describe(router->at(0), {});
  settle();
  EXPECT_TRUE(runs(held));
}

TEST_F(Flow, ARetryWaitsForAnUntriedEndpointAndBlocksNobody) {
  start({}, 2);
  const std::vector tried{router->route.endpoints[0]};
  publish("m", tried);
  const Client& retry = ask("a1", {.tried = tried});
  EXPECT_TRUE(runs(ask("b1")));
  EXPECT_FALSE(retry.outcome);
  publish("m", router->route.endpoints);
  EXPECT_TRUE(runs(retry));
}

TEST_F(Flow, WithoutQueueingOnlyNegativePrioritiesAreShed) {
  start({});
  EXPECT_TRUE(runs(ask("a1", {.priority = -1})));
  router->balancer.report(router->at(0), engine::Load{.waiting = 6, .running = 1}, 1);
  EXPECT_EQ(denial_of(ask("a2", {.priority = -1})), Denial::shed);
  EXPECT_TRUE(runs(ask("a3")));
}

TEST_F(Flow, ABurstIsCountedBeforeAnyEngineReportsIt) {
  start({.queueing = true});
  router->balancer.report(router->at(0), engine::Load(), 0);
  for (int i = 0; i < 20; ++i) ask("a");
  EXPECT_EQ(router->at(0).in_flight(), 5U);
  must(clients.front().outcome.transform([](Admission& a) { return &*a; }))->first_byte();
  EXPECT_EQ(router->at(0).in_flight(), 6U);
  router->balancer.report(router->at(0), engine::Load{.running = 6}, 6);
  EXPECT_EQ(router->at(0).in_flight(), 11U);
}

TEST_F(Flow, MetricsThatStopDoNotStallThePool) {
  start({.queueing = true});
  router->balancer.report(router->at(0), engine::Load{.waiting = 50, .cache_use = 1}, 0);
  const Client& waiting = ask("a1");
  EXPECT_FALSE(waiting.outcome);
  router->balancer.report(router->at(0), std::nullopt, 0);
  settle();
  EXPECT_TRUE(runs(waiting));
  for (int i = 0; i < 120; ++i) ask("a");
  EXPECT_EQ(router->at(0).in_flight(), 100U) << "our own counts still bound it";
}

TEST_F(Flow, ABlockedRequestEvictsTheNewestOfTheLowestPriority) {
  FlowOptions options = one_at_a_time();
  options.detector.max_requests = 4;
  options.eviction = true;
  start(options);
  Names evicted;
  TaskGroup watchers;
  const auto watch = [](Task<> signal, std::string name, Names& into) -> Task<> {
    co_await signal;
    into.push_back(std::move(name));
  };
  for (const auto& [name, priority] : {std::pair("a1", -2), {"a2", -2}, {"b1", -1}, {"c1", 0}}) {
    const Client& client = ask(name, {.priority = priority});
    const Assignment* assignment = must(client.outcome.transform([](auto& a) { return &*a; }));
    watchers.spawn(watch(assignment->evicted(), name, evicted));
  }
  ask("d1", {.priority = -2});
  ask("d2", {.only_if_cached = true});
  ask("d3", {.subset = std::span<const std::string_view>()});
  EXPECT_EQ(evicted, Names{});
  for (int i = 0; i < 5; ++i) ask("e");
  EXPECT_EQ(evicted, (Names{"a2", "a1", "b1"}));
}

TEST(FlowAcrossThreads, NeverExceedsItsLimitAndLosesNoTurn) {
  const Loop main_loop;
  FlowOptions options = one_at_a_time();
  options.detector.max_requests = 3;
  TestRouter router(1, options);
  const auto route = std::make_shared<const Route>(router.route);
  std::atomic<int> served = 0;
  const auto client = [](Balancer& balancer, std::shared_ptr<const Route> to,
                         std::atomic<int>& count) -> Task<> {
    const Prompt prompt;
    const Query query{.prompt = &prompt};
    Event replaced;
    const RouteSource source{replaced, [&] { return to; }, [](const Route&) { return 1h; }};
    for (int i = 0; i < 200; ++i) {
      const Admission admitted = co_await balancer.admit(to, query, source);
      if (admitted && admitted->endpoint()->in_flight() <= 3) ++count;
      co_await Yield();
    }
  };
  {
    std::list<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&] {
        const Loop loop;
        TaskGroup clients;
        for (int j = 0; j < 5; ++j) clients.spawn(client(router.balancer, route, served));
        block_on(clients.join());
      });
    }
  }
  EXPECT_EQ(served, 4 * 5 * 200);
}

}  // namespace
}  // namespace drover::routing
