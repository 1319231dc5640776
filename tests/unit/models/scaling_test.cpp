#include <algorithm>
#include <random>
#include <ranges>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "models/scaling/plan.h"

namespace drover::models::scaling {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using SeatState = Seat::State;
constexpr const char* gpu = "nvidia.com/gpu";

// Models on nodes, with a scheduler that gives free GPUs to a pod at random.
class Yard {
 public:
  explicit Yard(std::initializer_list<int> nodes, unsigned seed = 1) : random_(seed) {
    for (const int gpus : nodes) {
      api::Node node{.metadata = {.name = fmt::format("n{}", machines_.size())}};
      node.metadata.labels["name"] = node.metadata.name;
      node.status.allocatable[gpu] = Quantity(gpus);
      machines_[node.metadata.name].node = std::make_shared<const api::Node>(node);
    }
    seen_.now = Instant() + 1000h;
    seen_.machines = [this] { return machines_; };
    seen_.models.reserve(64);
  }

  Model& add(const std::string& name, int gpus = 1) {
    sizes_[name] = gpus;
    return seen_.models.emplace_back(
        Model{.key = {"ns", name}, .name = name, .most = 4, .uses_devices = true});
  }
  Model& operator[](const std::string& name) {
    return *std::ranges::find(seen_.models, kube::Key{"ns", name}, &Model::key);
  }

  // So many requests are open from now on. They run once it has a replica.
  void load(const std::string& name, std::uint32_t requests) { loads_[name] = requests; }
  void use(const std::string& name) {
    load(name, 1);
    run(2s);
    EXPECT_TRUE(serves(name)) << name;
    load(name, 0);
    run(1s);
  }

  void run(Duration time) {
    for (const Instant end = seen_.now + time; seen_.now < end;) step();
  }
  bool serves(const std::string& name) { return (*this)[name].count(SeatState::serving) > 0; }
  std::vector<std::string> awake() {
    std::vector<std::string> names;
    for (const Model& model : seen_.models)
      names.insert(names.end(), model.count(SeatState::serving), model.key.name);
    return names;
  }

  Observed& seen() { return seen_; }
  Machines& machines() { return machines_; }
  void restart() { memory_ = {}; }

  std::map<std::string, int> foreign;  // GPUs that pods which are not seen hold, by node.
  api::SchedulingSpec rules;
  int changes = 0;
  int writes_to_lose = 0;
  std::string evaluated;  // A model whose requests are all spare.
  std::string frozen;     // A model whose pods do not follow its replicas.

 private:
  void step() {
    seen_.now += 100ms;
    for (Model& model : seen_.models) report(model);
    for (const Change& change : plan(seen_, memory_).changes) {
      if (change.why == Why::yield && writes_to_lose-- > 0) continue;
      (*this)[change.model.name].replicas = change.to;
      for (const kube::Ref& pod : change.first_to_go) cheap_.insert(pod.uid);
      ++changes;
    }
    std::vector<Seat*> unplaced;
    for (Model& model : seen_.models) advance(model, unplaced);
    std::ranges::shuffle(unplaced, random_);
    for (Seat* seat : unplaced) place(*seat);
  }

  void report(Model& model) {
    const std::uint32_t open = loads_[model.key.name];
    if (open > 0) {
      model.use = {serves(model.key.name) ? routing::Demand{0, open} : routing::Demand{open, 0}};
      model.use->only_spare = model.key.name == evaluated;
    } else if (model.use) {
      model.use = {{}, model.use->idle + 100ms};
    }
  }

  void advance(Model& model, std::vector<Seat*>& unplaced) {
    std::erase_if(model.seats, [&](const Seat& seat) {
      if (seat.state != SeatState::leaving || random_() % 2 == 0) return false;
      machines_[seat.node].freed = seen_.now;
      return true;
    });
    const auto live = [&] { return std::ssize(model.seats) - model.count(SeatState::leaving); };
    while (live() > model.replicas && model.key.name != frozen) {
      const auto first = std::ranges::min_element(model.seats, {}, [&](const Seat& seat) {
        return std::tuple(seat.state == SeatState::leaving, seat.is_held(),
                          !cheap_.contains(seat.pod.uid));
      });
      first->state = SeatState::leaving;
      if (first->node.empty()) model.seats.erase(first);
    }
    while (live() < model.replicas) {
      model.seats.push_back({.pod = {.uid = std::to_string(++pods_)},
                             .state = SeatState::pending,
                             .requests = {{gpu, Quantity(sizes_[model.key.name])}},
                             .rules = std::make_shared<const api::SchedulingSpec>(rules)});
    }
    for (Seat& seat : model.seats) {
      if (seat.state == SeatState::starting) seat.state = SeatState::serving;
      if (seat.node.empty()) unplaced.push_back(&seat);
    }
  }

  void place(Seat& pod) {
    pod.state = SeatState::refused;
    for (const auto& [name, machine] : machines_) {
      Quantity free = machine.node->status.allocatable.at(gpu) - Quantity(foreign[name]);
      for (const Model& model : seen_.models) {
        for (const Seat& seat : model.seats) {
          if (seat.node == name) free = free - seat.requests.at(gpu);
        }
      }
      const auto wanted = kube::value_of(pod.rules->node_selector, "name");
      if (free < pod.requests.at(gpu) || (!wanted.empty() && wanted != name)) continue;
      pod.node = name;
      pod.state = SeatState::starting;
      return;
    }
  }

  std::mt19937 random_;
  Observed seen_;
  Memory memory_;
  Machines machines_;
  std::map<std::string, int> sizes_;
  std::map<std::string, std::uint32_t> loads_;
  std::set<std::string> cheap_;
  int pods_ = 0;
};

Yard& with(Yard& yard, std::initializer_list<const char*> names) {
  for (const char* name : names) yard.add(name);
  return yard;
}

TEST(Scaling, WakesForARequestAndStopsAfterTheIdleTimeout) {
  Yard yard({1});
  with(yard, {"a"}).run(1min);
  EXPECT_EQ(yard.changes, 0);
  yard.use("a");
  yard.run(4min + 55s);
  EXPECT_THAT(yard.awake(), ElementsAre("a"));
  yard.run(10s);
  EXPECT_THAT(yard.awake(), IsEmpty());
  EXPECT_EQ(yard.changes, 2);
}

TEST(Scaling, GrowsAtOnceUpToItsMaximumAndShrinksToItsRecentPeak) {
  Yard yard({8});
  with(yard, {"a"}).load("a", 1000);
  yard.run(1s);
  EXPECT_EQ(yard["a"].replicas, 4);
  yard.load("a", 33);
  yard.run(1min);
  yard.load("a", 1);
  yard.run(3min);
  EXPECT_EQ(yard["a"].replicas, 4);
  yard.run(2min);
  EXPECT_EQ(yard["a"].replicas, 2);
  yard.run(5min);
  EXPECT_EQ(yard["a"].replicas, 1);
}

TEST(Scaling, AnEvaluationTakesOnlyAGpuThatHasBeenIdleForATurnAndGivesItBackAtOnce) {
  Yard yard({1});
  with(yard, {"live", "tested"}).evaluated = "tested";
  yard.load("live", 1);
  yard.run(5s);
  yard.load("tested", 1);
  yard.run(4min);
  yard.load("live", 0);
  yard.run(20s);
  EXPECT_EQ(yard.changes, 2);
  EXPECT_THAT(yard.awake(), ElementsAre("live"));
  yard.run(15s);
  EXPECT_THAT(yard.awake(), ElementsAre("tested"));
  yard.load("live", 1);
  yard.run(3s);
  EXPECT_THAT(yard.awake(), ElementsAre("live"));
}

TEST(Scaling, OwnsOnlyTheFirstStepBesideAnAutoscaler) {
  Yard yard({8});
  yard.add("a").has_autoscaler = true;
  yard.load("a", 1000);
  yard.run(1min);
  EXPECT_EQ(yard["a"].replicas, 1);
  yard["a"].replicas = 3;
  yard.load("a", 0);
  yard.run(20min);
  EXPECT_EQ(yard["a"].replicas, 3);
  yard["a"].replicas = 1;
  yard.run(1s);
  EXPECT_EQ(yard["a"].replicas, 0);
}

TEST(Scaling, StopsNothingWhileNoRouterReportsOrJustAfterARestart) {
  Yard yard({1});
  with(yard, {"a"}).use("a");
  yard["a"].has_routers = false;
  yard.run(1h);
  yard["a"].has_routers = true;
  yard.run(4min);
  yard.restart();
  yard.run(4min);
  EXPECT_THAT(yard.awake(), ElementsAre("a"));
}

TEST(Scaling, IsNotWokenByAReportFromBeforeItWasScaledToZero) {
  Yard yard({1});
  with(yard, {"a"}).use("a");
  Memory memory;
  yard["a"].use = {{1, 0}};
  plan(yard.seen(), memory);
  yard["a"].replicas = 0;
  const Plan at_first = plan(yard.seen(), memory);
  EXPECT_THAT(at_first.changes, IsEmpty());
  yard.seen().now = at_first.look_again;
  EXPECT_EQ(plan(yard.seen(), memory).changes.size(), 1U);
}

TEST(Yielding, TakesTheLeastRecentlyUsedIdleModel) {
  Yard yard({2, 1});
  with(yard, {"a", "b", "c", "d"});
  for (const char* name : {"a", "b", "c", "a", "d"}) yard.use(name);
  EXPECT_THAT(yard.awake(), ElementsAre("a", "c", "d"));
  yard.use("b");
  EXPECT_THAT(yard.awake(), ElementsAre("a", "b", "d"));
}

TEST(Yielding, PrefersTheGpuWhereItsSleeperIs) {
  Yard yard({1, 2});
  with(yard, {"a", "b", "c", "d"});
  for (const char* name : {"a", "b", "c"}) yard.use(name);
  yard["b"].seats[0].gpus = {"GPU-0"};
  yard["c"].seats[0].gpus = {"GPU-1"};
  yard["d"].sleepers = {{"n1", {"GPU-1"}}};
  yard.use("d");
  EXPECT_THAT(yard.awake(), ElementsAre("a", "b", "d"));
}

TEST(Yielding, FreesEnoughOfOneNodeThatThePodMayUse) {
  Yard yard({1, 2, 2});
  with(yard, {"a", "b", "c", "d", "e"}).add("wide", 2);
  for (const char* name : {"a", "b", "c", "d", "e"}) yard.use(name);
  yard.rules.node_selector["name"] = "n2";
  yard.use("wide");
  EXPECT_THAT(yard.awake(), ElementsAre("a", "b", "c", "wide"));
}

TEST(Yielding, TakesNothingForAModelThatCouldNotFitAnyway) {
  Yard yard({2});
  with(yard, {"a", "b"}).add("huge", 4);
  for (const char* name : {"a", "b"}) yard.use(name);
  yard.load("huge", 1);
  yard.run(2min);
  EXPECT_THAT(yard.awake(), ElementsAre("a", "b"));
}

TEST(Yielding, TakesOneSeatAtATimeBesidePodsThatItCannotSee) {
  Yard yard({4});
  yard.foreign["n0"] = 2;
  with(yard, {"a", "b", "c"});
  for (const char* name : {"a", "b", "c"}) yard.use(name);
  EXPECT_THAT(yard.awake(), ElementsAre("b", "c"));
}

TEST(Yielding, AsksAgainIfAChangeHadToWait) {
  Yard yard({1});
  with(yard, {"a", "b"}).use("a");
  yard.writes_to_lose = 3;
  yard.use("b");
}

TEST(Yielding, GoesOnToAnotherIfASeatDoesNotLeave) {
  Yard yard({2});
  with(yard, {"a", "b", "c"});
  for (const char* name : {"a", "b"}) yard.use(name);
  yard.frozen = "a";
  yard.load("c", 1);
  yard.run(15s);
  EXPECT_THAT(yard.awake(), ElementsAre("a", "c"));
}

TEST(Yielding, LearnsWhatPodsThatItCannotSeeHold) {
  for (const int wanted : {2, 3}) {
    Yard yard({4});
    yard.foreign["n0"] = 2;
    with(yard, {"a", "b"}).add("wide", wanted);
    for (const char* name : {"a", "b"}) yard.use(name);
    yard.load("wide", 1);
    yard.run(30s);
    EXPECT_EQ(yard.serves("wide"), wanted == 2);
    EXPECT_EQ(yard.serves("b"), wanted == 3);
  }
}

TEST(Yielding, SoonStopsTakingSeatsForAPodThatNeverComes) {
  Yard yard({4});
  yard.foreign["n0"] = 3;
  with(yard, {"a"}).add("wide", 4);
  yard.load("a", 1);
  yard.load("wide", 1);
  yard.run(1h);
  EXPECT_LE(yard.changes, 20);
}

TEST(Yielding, NeverTakesFromAnotherPlaygroundOfItsOwnName) {
  Yard yard({1});
  with(yard, {"a"}).add("twin").name = "a";
  yard.use("a");
  yard.load("twin", 1);
  yard.run(2min);
  EXPECT_THAT(yard.awake(), ElementsAre("a"));
}

TEST(Yielding, LeavesABusyModelItsLastReplicaWhenTwoWait) {
  Yard yard({1, 1});
  with(yard, {"a", "b", "c"}).load("a", 100);
  yard.run(2s);
  yard.load("b", 1);
  yard.load("c", 1);
  for (int second = 0; second < 20; ++second) {
    yard.run(1s);
    EXPECT_TRUE(yard.serves("a"));
  }
}

TEST(Yielding, TakesASecondReplicaBeforeAnyoneWaitsForATurn) {
  Yard yard({2});
  with(yard, {"a", "b"}).load("a", 100);
  yard.run(2s);
  EXPECT_THAT(yard.awake(), ElementsAre("a", "a"));
  yard.load("b", 1);
  yard.run(2s);
  EXPECT_THAT(yard.awake(), ElementsAre("a", "b"));
  const int changes = yard.changes;
  yard.run(5min);
  EXPECT_THAT(yard.awake(), ElementsAre("a", "b"));
  EXPECT_LE(yard.changes, changes + 1);
}

TEST(Yielding, GivesBusyModelsWholeTurns) {
  Yard yard({1});
  with(yard, {"a", "b"}).load("a", 1);
  yard.run(1s);
  yard.load("b", 1);
  for (const char* name : {"a", "b", "a", "b"}) {
    yard.run(26s);
    EXPECT_THAT(yard.awake(), ElementsAre(name));
    yard.run(5s);
  }
}

TEST(Yielding, NeverTakesFromABusyModelOfHigherPriority) {
  Yard yard({1});
  with(yard, {"a", "b"}).load("a", 1);
  yard.run(1s);
  yard["a"].seats[0].priority = 10;
  yard.load("b", 1);
  yard.run(5min);
  EXPECT_THAT(yard.awake(), ElementsAre("a"));
}

TEST(Yielding, StarvesNobodyWhateverTheSchedulerDoes) {
  constexpr int count = 9;
  for (unsigned seed = 0; seed < 5; ++seed) {
    Yard yard({2, 2}, seed);
    std::mt19937 random(seed);
    std::map<std::string, Instant> last_content;
    for (int i = 0; i < count; ++i) {
      yard.add(std::to_string(i), i < 2 ? 2 : 1);
      last_content[std::to_string(i)] = yard.seen().now;
    }
    std::map<std::string, std::uint32_t> loads;
    for (int tick = 0; tick < 6000; ++tick) {
      for (auto& [name, when] : last_content) {
        const bool is_content = loads[name] == 0 || yard.serves(name);
        if (is_content) when = yard.seen().now;
        if (is_content && random() % 200 == 0) yard.load(name, loads[name] = random() % 4 * 20);
        // At worst, all the others have a turn first.
        ASSERT_LT(yard.seen().now - when, count * 32s) << "seed " << seed << ", model " << name;
      }
      yard.run(100ms);
    }
  }
}

}  // namespace
}  // namespace drover::models::scaling
