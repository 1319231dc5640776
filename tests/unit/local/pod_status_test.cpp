#include "local/pod_status.h"

#include "local/actions.h"
#include "tests/unit/local/pod_builder.h"

namespace drover::local {
namespace {

const ContainerStatus unborn{.name = "c", .state = {.waiting = Waiting()}};
const ContainerStatus starting{.name = "c", .container_id = "id", .state = {.running = Running()}};
const ContainerStatus serving{.name = "c",
                              .container_id = "id",
                              .state = {.running = Running()},
                              .started = true,
                              .ready = true};
const ContainerStatus done{
    .name = "c", .container_id = "id", .state = {.terminated = Terminated()}};
const ContainerStatus failed{
    .name = "c", .container_id = "id", .state = {.terminated = Terminated{1}}};
const ContainerStatus crashing{
    .name = "c", .container_id = "id", .state = unborn.state, .last_state = failed.state};

// The phase, and the conditions that are true.
std::string summary(const PodStatus& status) {
  std::string text = status.phase;
  for (const kube::Condition& condition : status.conditions) {
    if (condition.status == "True") text += " " + condition.type;
  }
  return text;
}

TEST(PodStatus, FollowsFromItsContainers) {
  constexpr std::string_view init = "initContainers: [{name: c}]";
  constexpr std::string_view sidecar = "initContainers: [{name: c, restartPolicy: Always}]";
  struct Case {
    std::string_view spec;
    PodFacts facts;
    std::string_view expected;
  };
  const Case cases[] = {
      {"", {.containers = {serving, unborn}}, "Pending Initialized"},
      {"", {.containers = {serving, crashing}}, "Running Initialized"},
      {"", {.containers = {serving}}, "Running Initialized ContainersReady Ready"},
      {"readinessGates: [{conditionType: g}]",
       {.containers = {serving}},
       "Running Initialized ContainersReady"},
      {"", {.containers = {done}, .over = true}, "Succeeded Initialized"},
      {"", {.containers = {done, failed}, .over = true}, "Failed Initialized"},
      {"", {.containers = {done}, .over = true, .past_deadline = true}, "Failed Initialized"},
      {init, {.init_containers = {crashing}, .containers = {unborn}}, "Pending"},
      {init, {.init_containers = {done}, .containers = {unborn}}, "Pending Initialized"},
      {init, {.init_containers = {failed}, .containers = {unborn}, .over = true}, "Failed"},
      {sidecar, {.init_containers = {starting}, .containers = {unborn}}, "Pending"},
      {sidecar, {.init_containers = {crashing}, .containers = {serving}}, "Running Initialized"},
      {sidecar,
       {.init_containers = {failed}, .containers = {done}, .over = true},
       "Succeeded Initialized"}};
  for (const Case& c : cases) {
    EXPECT_EQ(summary(pod_status(pod_with(c.spec), c.facts, {}, {})), c.expected)
        << "row " << &c - cases;
  }
}

TEST(PodStatus, BlamesNoContainerBehindAFailedInitContainer) {
  Pod pod;
  pod.spec.init_containers.emplace_back();
  const auto main_after = [&](const ContainerStatus& init) {
    return final_facts(pod, {.init_containers = {init}, .containers = {unborn}})
        .containers[0]
        .state;
  };
  EXPECT_TRUE(main_after(failed).waiting);
  EXPECT_EQ(must(main_after(done).terminated).reason, "ContainerStatusUnknown");
}

RC_GTEST_PROP(PodStatus, RestsWhileNothingChanges, (bool over)) {
  const std::vector states{unborn, starting, serving, done, failed, crashing};
  PodFacts facts{.ip = "127.64.0.1", .over = over};
  for (int i = *rc::gen::inRange(1, 4); i > 0; --i) {
    facts.containers.push_back(states[*rc::gen::inRange<std::size_t>(0, states.size())]);
  }
  const PodStatus first = pod_status({}, facts, {}, WallTime(1h));
  PodStatus stored = must(kube::decode<PodStatus>(kube::encode(first)));
  stored.conditions.push_back({.type = "PodScheduled", .status = "True"});
  RC_ASSERT(is_reported(pod_status({}, facts, stored, WallTime(2h)), stored));
  stored.conditions.front().status = "Unknown";
  RC_ASSERT(!is_reported(first, stored));
}

TEST(PodStatus, RestartsByPolicyAndRole) {
  EXPECT_TRUE(should_restart("Always", Role::main, 0));
  EXPECT_FALSE(should_restart("Always", Role::init, 0));
  EXPECT_TRUE(should_restart("OnFailure", Role::init, 1));
  EXPECT_FALSE(should_restart("OnFailure", Role::main, 0));
  EXPECT_FALSE(should_restart("Never", Role::main, 1));
  EXPECT_TRUE(should_restart("Never", Role::sidecar, 0));
}

TEST(ProbeTally, EarlyProbesDoNotUseUpTheThreshold) {
  const Probe probe;  // Three failures, 10 s apart.
  ProbeTally tally(probe, true);
  Instant time;
  int probes = 0;
  for (; tally.verdict() == ProbeTally::Verdict::undecided; ++probes) {
    time = tally.next_probe();
    tally.record(false, time);
  }
  EXPECT_EQ(time, Instant(20s));
  EXPECT_GT(probes, 20);
}

TEST(ProbeTally, KeepsItsVerdictUntilAThresholdIsMet) {
  Probe probe;
  probe.success_threshold = 2;
  ProbeTally tally(probe, true);
  std::string verdicts;
  for (const char result : std::string_view("+-++--+---")) {
    tally.record(result == '+', tally.next_probe());
    verdicts += std::string_view("?PF").at(std::to_underlying(tally.verdict()));
  }
  EXPECT_EQ(verdicts, "???PPPPPPF");
  EXPECT_EQ(tally.next_probe(), Instant(100s));
}

}  // namespace
}  // namespace drover::local
