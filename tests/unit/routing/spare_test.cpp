#include "tests/unit/routing/flow.h"

namespace drover::routing {
namespace {

// One endpoint, and prompts that take 0.75 s by the cautious estimate.
class Spare : public Flow {
 protected:
  void SetUp() override {
    start({});
    prompt = prompt_of({{1, 1000}});
  }

  Client& ask_spare(const std::string& name, const std::string& model = "m") {
    prompt = prompt_of({{++prompts_, 1000}});
    Client& client = ask(name, {.priority = spare_priority, .spare = true}, model);
    if (runs(client)) watch(client);
    return client;
  }

  void report(engine::Load load) {
    Endpoint& endpoint = router->at(0);
    router->balancer.report(endpoint, std::move(load), endpoint.in_flight());
    settle();
  }

  // The engine runs that many, with their prefills behind them.
  void fill(std::uint32_t count) {
    for (std::uint32_t running = 1; running <= count; ++running) {
      ASSERT_TRUE(runs(ask_spare(fmt::format("s{}", running))));
      block_on(sleep_for(1s));
      report({.running = running});
    }
  }

  Names evicted;

 private:
  void watch(Client& client) {
    if (client.outcome && *client.outcome)
      watchers_.spawn(note_eviction((*client.outcome)->evicted(), client.name));
  }
  Task<> note_eviction(Task<> signal, std::string name) {
    co_await signal;
    evicted.push_back(std::move(name));
  }

  int prompts_ = 1;
  TaskGroup watchers_;
};

TEST_F(Spare, WaitsWithoutFlowControlAndGoesWhenThereIsRoom) {
  Client& live = ask("a1", {.streamed = true});
  report({.running = 1});
  const Client& spare = ask_spare("s1");
  EXPECT_FALSE(spare.outcome) << "a live prompt is being computed";
  live.outcome.value()->first_byte();  // NOLINT(*-optional-access)
  settle();
  EXPECT_TRUE(runs(spare));
}

TEST_F(Spare, GivesUpAfterTheQueueTimeout) {
  ask("a1", {.streamed = true});
  const Client& spare = ask_spare("s1");
  block_on(sleep_for(61s));
  EXPECT_EQ(denial_of(spare), Denial::expired);
}

TEST_F(Spare, ALiveRequestEvictsThoseThatMayStillPrefillAndNoOthers) {
  report({.running = 8});
  report({});
  fill(2);
  ask_spare("s3");
  ask("a1");
  EXPECT_EQ(evicted, Names{"s3"});
}

TEST_F(Spare, ALiveRequestAlwaysGetsASlotThatWasSeenToExist) {
  fill(3);
  ask("a1");
  ask("a2");
  EXPECT_EQ(evicted, (Names{"s3", "s2"}));
}

TEST_F(Spare, LearnsHowManySlotsThereAreAndThenLeavesOneFree) {
  fill(3);
  ask_spare("probe");
  block_on(sleep_for(1s));
  report({.waiting = 1, .running = 3});
  EXPECT_EQ(evicted, Names{"probe"});
  clients.pop_back();
  report({.running = 3});
  const Client& next = ask_spare("s4");
  clients.pop_front();
  settle();
  EXPECT_FALSE(next.outcome);
  clients.pop_front();
  settle();
  EXPECT_TRUE(runs(next));
}

TEST_F(Spare, StaysOutOfAFullCacheAndLeavesItToLiveRequests) {
  report({.running = 8});
  report({});
  fill(2);
  report({.running = 2, .cache_use = 0.65});
  EXPECT_FALSE(ask_spare("s3").outcome);
  EXPECT_EQ(evicted, Names{});
  report({.running = 2, .cache_use = 0.75});
  EXPECT_EQ(evicted, Names{"s2"});
}

TEST_F(Spare, MakesWayForAnotherRoutersRequests) {
  fill(2);
  report({.waiting = 1, .running = 2});
  EXPECT_EQ(evicted, Names{"s2"});
}

TEST_F(Spare, OneThatFillsAnIdleEngineByItselfIsLeftToFinish) {
  fill(1);
  report({.waiting = 4, .running = 4, .cache_use = 0.9});
  EXPECT_EQ(evicted, Names{});
  ask("a1");
  EXPECT_EQ(evicted, Names{"s1"});
}

TEST_F(Spare, GivesUpItsAdapterSlot) {
  for (const char* name : {"tested", "live"}) {
    Route route = router->route;
    route.full_name = route.lane = name;
    route.model = {.id = name, .parent = "m"};
    routes[name] = std::make_shared<const Route>(std::move(route));
  }
  report({.running = 8});
  report({});
  ask_spare("s1", "tested");
  block_on(sleep_for(1s));
  report({.running = 1, .adapters = std::make_shared<engine::Adapters>(1, Names{"tested"}, 1)});
  ask("a1");
  EXPECT_EQ(evicted, Names{}) << "the base model needs no slot";
  ask("a2", {.model = "live"}, "live");
  EXPECT_EQ(evicted, Names{"s1"});
}

TEST_F(Spare, SharesAnEngineWithNoMetricsWithNoLiveRequest) {
  ask_spare("s1");
  block_on(sleep_for(1s));
  EXPECT_TRUE(runs(ask_spare("s2")));
  block_on(sleep_for(1s));
  ask("a1");
  EXPECT_EQ(evicted, (Names{"s2", "s1"}));
  EXPECT_FALSE(ask_spare("s3").outcome);
}

TEST_F(Spare, NeverMakesALiveRequestQueueAndStillHoldsUpADrain) {
  start({.queueing = true, .detector = {.kind = Detector::Kind::requests, .max_requests = 1}});
  ask_spare("s1");
  EXPECT_EQ(router->at(0).state().held(), 1);
  EXPECT_EQ(router->balancer.saturation(router->route), 0);
  EXPECT_FALSE(ask_spare("s2").outcome);
  EXPECT_TRUE(runs(ask("a1")));
  EXPECT_EQ(evicted, Names{"s1"});
}

TEST_F(Spare, AsksForOneReplicaAndNoMore) {
  Route asleep{.full_name = "z", .lane = "z", .standby = std::make_shared<Standby>("z", "z")};
  routes["z"] = std::make_shared<const Route>(asleep);
  for (const char* name : {"s1", "s2", "s3"}) ask_spare(name, "z");
  EXPECT_EQ(router->balancer.demand().at("z"), (Demand{.waiting = 1}));
  EXPECT_EQ(router->balancer.elastic_use(1min).at("z"), (ElasticUse{{.waiting = 1}, 0s, true}));
  ask("a1", {}, "z");
  ask("a2", {}, "z");
  EXPECT_EQ(router->balancer.elastic_use(1min).at("z"), (ElasticUse{{.waiting = 2}, 0s, false}));
}

}  // namespace
}  // namespace drover::routing
