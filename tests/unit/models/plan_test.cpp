#include "base/backoff.h"
#include "base/files.h"
#include "base/text.h"
#include "models/allocation.h"
#include "tests/support/check.h"
#include "tests/unit/models/world.h"

namespace drover::models {
namespace {

using testing::HasSubstr;

World settled(std::map<std::string, int> room, std::int32_t replicas, bool multi_host = false) {
  World world(std::move(room), replicas, multi_host);
  world.run(30s);
  EXPECT_EQ(world.condition("Progressing").reason, "Complete");
  world.fewest_serving = 99;
  world.most_pods = 0;
  return world;
}

boost::json::value cpus(int count) { return {{"requests", {{"cpu", count}}}}; }

TEST(Flavors, AReplicaWaitsForTheDeadlineAndThenFallsBack) {
  World world({{"a", 1}, {"b", 0}, {"c", 5}}, 2);
  world.run(World::deadline);
  EXPECT_THAT(world.condition("Progressing").message, HasSubstr("waits for a machine: no room"));
  EXPECT_EQ(world.condition("BestFlavor").status, "True");
  world.run(20s);
  EXPECT_EQ(world.serving(), "ac");
  EXPECT_EQ(world.most_pods, 2);
  EXPECT_THAT(world.condition("BestFlavor").message,
              testing::EndsWith(" is on c; a: no room; b: no room"));
}

TEST(Flavors, WithNoRoomAnywhereItSaysSoSteadilyAndTakesTheFirstThatComes) {
  for (const char* flavor : {"a", "b"}) {
    World world({{"a", 0}, {"b", 0}}, 1);
    world.run(20s);
    for (int second = 0; second < 300; ++second) {
      world.step();
      ASSERT_EQ(world.condition("Progressing").reason, "NoCapacity") << second;
    }
    world.room[flavor] = 1;
    world.run(3 * World::deadline);
    EXPECT_EQ(world.serving(), flavor);
  }
}

TEST(Flavors, AFallbackThatWasHalfWrittenIsFinishedThoughItsShortageHasPassed) {
  const WallTime now = WallTime() + 1000h;
  const Lane waiting{
      .tier = workload::Tier(), .replicas = {{.state = Replica::State::waiting}}, .count = 1};
  std::vector lanes(2, waiting);
  lanes[0].setback = {.since = now - 1min, .until = now - 1s, .count = 1};
  allocate(lanes, {.replicas = 1, .now = now, .deadline = 5s, .managed = true});
  EXPECT_EQ(lanes[0].count, 0);
  EXPECT_EQ(lanes[1].count, 1);
}

TEST(Flavors, ReplicasReturnOnlyIfAskedAndOneAtATime) {
  for (const bool multi_host : {false, true}) {
    World world = settled({{"a", 0}, {"b", 2}}, 2, multi_host);
    world.room["a"] = 2;
    world.run(60s);
    EXPECT_EQ(world.serving(), "bb");
    world.annotate("drover.dev/return-to-better-flavor", "true");
    world.run(30s);
    EXPECT_EQ(world.serving(), "aa");
    EXPECT_EQ(world.fewest_serving, 2);
    EXPECT_EQ(world.most_pods, 3);
    EXPECT_EQ(world.service.metadata.annotations.at(std::string(setbacks_key)), "");
  }
}

TEST(Flavors, ReturnsThatFailComeEverMoreRarely) {
  World world = settled({{"a", 0}, {"b", 1}}, 1);
  const auto before = world.pod_names();
  world.annotate("drover.dev/return-to-better-flavor", "true");
  world.changes = 0;
  world.run(700s);
  EXPECT_EQ(world.pod_names().front(), before.front());
  EXPECT_THAT(world.changes, testing::AllOf(testing::Ge(8), testing::Le(14)));
}

TEST(Flavors, ConsolidationReplacesTheMarkedPodOrGivesUp) {
  for (const int spare : {0, 1}) {
    World world = settled({{"a", 2 + spare}}, 2);
    const auto before = world.pod_names();
    world.mark_first_pod("consolidation");
    world.run(30s);
    EXPECT_EQ(world.pod_names().front(), before.at(spare));
    EXPECT_EQ(world.pod_names().size(), 2);
    EXPECT_EQ(world.fewest_serving, 2);
  }
}

TEST(Flavors, ANewOrderOrABetterFlavorMovesNothing) {
  World world = settled({{"b", 2}, {"c", 2}}, 3);
  const auto before = world.pod_names();
  world.room["a"] = 1;
  world.list_flavors({"a", "c", "b"});
  world.run(30s);
  EXPECT_EQ(world.pod_names(), before);
  world.service.spec.replicas = 4;
  world.run(5s);
  EXPECT_EQ(world.serving(), "abbc");
  world.service.spec.replicas = 2;
  world.run(5s);
  EXPECT_EQ(world.serving(), "ac");
}

TEST(Flavors, OneThatIsRemovedInUseFreezesUntilTheClaimSaysWhereToGo) {
  World world = settled({{"a", 2}, {"b", 2}}, 2);
  world.list_flavors({"b"});
  world.run(30s);
  EXPECT_EQ(world.condition("Progressing").reason, "FlavorRemoved");
  EXPECT_EQ(world.serving(), "aa");
  world.service.spec.model_claims.inference_flavors = {"b"};
  world.run(30s);
  EXPECT_EQ(world.serving(), "bb");
  EXPECT_EQ(world.fewest_serving, 2);
  EXPECT_EQ(world.most_pods, 3);
}

TEST(Updates, WithNoSpareRoomPodsAreReplacedInPlaceAndKeepTheirFlavor) {
  World world = settled({{"a", 3}, {"b", 9}}, 3);
  const auto before = world.pod_names();
  world.edit_runner("image", "next");
  world.run(60s);
  EXPECT_EQ(world.serving(), "aaa");
  EXPECT_GT(world.pod_names().front(), before.back());
  EXPECT_EQ(world.fewest_serving, 2);
  EXPECT_EQ(world.condition("Progressing").reason, "Complete");
}

TEST(Updates, PodsThatAskForMoreAreReplacedOnAnotherFlavor) {
  World world = settled({{"a", 2}, {"b", 2}}, 2);
  world.edit_runner("resources", cpus(2));
  world.run(60s);
  EXPECT_THAT(world.serving(), HasSubstr("b"));
  EXPECT_EQ(world.fewest_serving, 2);
  EXPECT_EQ(world.condition("Progressing").reason, "Complete");
}

TEST(Updates, OneThatFitsNowhereDisturbsNothingAndCanBeUndone) {
  for (const int on_best : {1, 2}) {
    World world = settled({{"a", on_best}, {"b", 5}}, 2);
    const auto before = world.pod_names();
    world.edit_runner("resources", cpus(999));
    world.run(100s);
    EXPECT_EQ(world.condition("Progressing").reason, "NoCapacity");
    world.edit_runner("resources", boost::json::object());
    world.run(30s);
    EXPECT_EQ(world.pod_names(), before);
  }
}

TEST(Updates, AMendedReplicaStartsAtTheBestFlavorAgain) {
  World world({{"a", 1}, {"b", 1}}, 1);
  world.edit_runner("resources", cpus(999));
  world.run(World::deadline + 4s);
  world.edit_runner("resources", cpus(1));
  world.run(10s);
  EXPECT_EQ(world.serving(), "a");
}

TEST(Updates, AServiceLosesNoMoreReplicasThanItsStrategyAllows) {
  World world = settled({{"a", 3}, {"b", 3}}, 3);
  world.service.metadata.owner_references.clear();
  world.service.spec.rollout_strategy = {};
  world.edit_runner("resources", cpus(999));
  world.run(120s);
  EXPECT_EQ(world.fewest_serving, 2);
  EXPECT_THAT(world.condition("Progressing").message, HasSubstr("old replicas go on serving"));
}

TEST(Updates, OneThatAsksForLessStaysInPlace) {
  World world({{"a", 1}, {"b", 1}}, 1);
  for (const int count : {8, 4}) {
    world.edit_runner("resources", cpus(count));
    world.run(30s);
    EXPECT_EQ(world.serving(), "a");
    EXPECT_EQ(world.condition("Progressing").reason, "Complete");
  }
}

TEST(Updates, AnOutgoingReplicaOutlivesAMomentOfNotBeingReady) {
  World world = settled({{"a", 1}, {"b", 1}}, 1);
  world.service.spec.model_claims.inference_flavors = {"b"};
  world.crashing = {"a", "b"};
  world.run(10s);
  world.crashing = {"b"};
  world.run(2s);
  EXPECT_EQ(world.serving(), "a");
}

TEST(Flavors, AReturnWhoseEngineCrashesIsCalledOff) {
  World world = settled({{"a", 0}, {"b", 1}}, 1);
  world.room["a"] = 1;
  world.crashing = {"a"};
  world.annotate("drover.dev/return-to-better-flavor", "true");
  world.run(130s);
  EXPECT_EQ(world.pod_names().size(), 1);
  EXPECT_EQ(world.fewest_serving, 1);
  EXPECT_THAT(world.condition("BestFlavor").message,
              HasSubstr("a: model-runner exited with code 1"));
}

TEST(BadInput, NullsAndHugeCountsAreNamedAndChangeNothing) {
  World world = settled({{"a", 1}}, 1);
  world.changes = 0;
  world.edit_runner("env", boost::json::array(1, nullptr));
  world.step();
  EXPECT_THAT(world.condition("Progressing").message,
              HasSubstr("spec.containers[0].env[0]: it is empty"));
  world.service.spec.replicas = std::numeric_limits<std::int32_t>::max();
  world.step();
  EXPECT_THAT(world.condition("Progressing").message, HasSubstr("must be 0 to 10000"));
  EXPECT_EQ(world.changes, 0);
}

void disturb(World& world, Random& random, bool multi_host) {
  const std::string flavor(1, static_cast<char>('a' + random() % 3));
  switch (random() % 24) {
    case 0:
      world.service.spec.replicas = static_cast<std::int32_t>(random() % 5);
      break;
    case 1:
      world.room[flavor] = static_cast<int>(random() % 3);
      break;
    case 2:
      world.service.spec.model_claims.inference_flavors = {flavor, "c"};
      break;
    case 3:
      world.annotate("drover.dev/return-to-better-flavor", random() % 2 == 0 ? "true" : "false");
      break;
    case 4:
      if (!multi_host) world.edit_runner("image", flavor.c_str());
      break;
    case 5:
      if (!multi_host) world.edit_runner("resources", cpus(random() % 2 == 0 ? 1 : 999));
      break;
    case 6:
      if (!multi_host) world.delete_first_pod();
      break;
    default:
      break;
  }
}

TEST(Convergence, AfterAnyEditsAndCrashesItServesAndRests) {
  const auto seeds =
      parse_number<std::uint64_t>(environment_variable("DROVER_SEEDS").value_or("")).value_or(24);
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    Random random(seed);
    const bool multi_host = seed % 4 == 0;
    World world({{"a", 1}, {"b", 1}, {"c", 1}}, 2, multi_host);
    for (int second = 0; second < 80; ++second) {
      // A claim that lists flavors is in the pods, and these groups cannot be updated.
      if (multi_host) world.service.spec.model_claims.inference_flavors.clear();
      world.step(random() % 8);
      disturb(world, random, multi_host);
    }
    if (multi_host) world.service.spec.model_claims.inference_flavors.clear();
    if (!multi_host) world.edit_runner("resources", cpus(1));
    world.annotate("drover.dev/return-to-better-flavor", "false");
    world.room["c"] = 9;
    world.run(80s);
    world.changes = 0;
    world.run(20s);
    EXPECT_EQ(std::ssize(world.serving()), world.service.spec.replicas) << "seed " << seed;
    EXPECT_EQ(world.condition("Progressing").reason, "Complete")
        << "seed " << seed << ": " << world.condition("Progressing").message;
    EXPECT_EQ(world.changes, 0) << "seed " << seed;
  }
}

TEST(Names, ThoseThatCannotNameAServiceGetAHash) {
  EXPECT_EQ(child_name("chat", "lb"), "chat-lb");
  EXPECT_THAT(child_name("7b", "lb"), testing::MatchesRegex("m-7b-lb-[0-9a-f]{6}"));
  EXPECT_NE(child_name("chat", "A_10"), child_name("chat", "A.10"));
  EXPECT_EQ(child_name(std::string(63, 'x'), "picker").size(), 63);
}

}  // namespace
}  // namespace drover::models
