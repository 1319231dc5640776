#include <gmock/gmock.h>

#include "api/node_labels.h"
#include "capacity/budgets.h"
#include "sandbox.h"

namespace drover::capacity::managed {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

// The pod `kept` is alone on a machine for four.
struct Underused : Sandbox {
  Underused() {
    for (const char* name : {"kept", "b", "c", "d"}) a10_pod(name);
    settle();
    for (const char* name : {"b", "c", "d"}) erase("Pod", name);
    pool("spec: {disruption: {consolidateAfter: 1m}}");
  }

  void after(Duration duration) {
    think();
    wait(duration);
    think();
  }
};

class GivingUp : public testing::Test, public Underused {};

TEST_F(GivingUp, ReleasesAnEmptyNodeAfterItsPoolsDelay) {
  erase("Pod", "kept");
  after(59s);
  EXPECT_THAT(claims(), SizeIs(1));
  after(2s);
  EXPECT_THAT(claims(), IsEmpty());
}

TEST_F(GivingUp, ReleasesADeadNodeWhosePodNeverEnds) {
  node(claim_names().at(0), R"(status: {conditions: [{type: Ready, status: Unknown}]})");
  pod("kept", R"(metadata: {deletionTimestamp: "2026-01-05T12:02:00Z"})");
  after(2min);
  EXPECT_THAT(claims(), SizeIs(1));
  after(2min);
  after(2min);
  EXPECT_THAT(claims(), IsEmpty());
}

TEST_F(GivingUp, DeletesAStartingClaimWhosePodHasGone) {
  pod("p");
  think();
  erase("Pod", "p");
  after(2s);
  EXPECT_THAT(claims(), ElementsAre("a10.x4/a/on-demand"));
  EXPECT_THAT(events("Shortage"), IsEmpty());
}

TEST_F(GivingUp, MovesAPodOnlyOnceACheaperMachineIsReady) {
  after(61s);
  EXPECT_THAT(claims(), ElementsAre("a10.x1/a/on-demand", "a10.x4/a/on-demand"));
  restart();
  after(5s);
  EXPECT_EQ(annotation("kept", "move"), "");
  settle();
  EXPECT_EQ(annotation("kept", "move"), "consolidation");
  after(1min);
  a10_pod("successor");
  settle();
  after(5min);
  EXPECT_EQ(annotation("kept", "move"), "consolidation");
  EXPECT_EQ(type_of("successor"), "a10.x1");
  erase("Pod", "kept");
  after(1h);
  EXPECT_THAT(claims(), ElementsAre("a10.x1/a/on-demand"));
  EXPECT_EQ(created, 2);
}

TEST_F(GivingUp, CallsItOffIfTheReplacementIsSoldOut) {
  stock["a10.x1/a/on-demand"] = 0;
  after(61s);
  settle();
  EXPECT_THAT(events("ConsolidationCalledOff"), SizeIs(1));
  EXPECT_EQ(annotation("kept", "move"), "");
  a10_pod("next");
  settle();
  EXPECT_EQ(type_of("next"), "a10.x4");
}

TEST_F(GivingUp, CallsItOffIfTheMarkIsRemovedOrTimeRunsOut) {
  for (const bool removed : {true, false}) {
    Underused box;
    box.after(61s);
    box.settle();
    if (removed) box.pod("kept", "metadata: {annotations: {drover.dev/move: null}}");
    if (!removed)
      box.put("Pod", "never-serves",
              "metadata: {namespace: ns, labels: {drover.dev/service: chat}}");
    box.after(removed ? 3s : 3600s);
    box.after(61s);
    EXPECT_THAT(box.events("ConsolidationCalledOff"), SizeIs(1));
    EXPECT_EQ(box.annotation("kept", "move"), "");
    EXPECT_THAT(box.claims(), ElementsAre("a10.x4/a/on-demand"));
  }
}

TEST_F(GivingUp, JoinsSmallMachinesOnlyIfThatIsCheaper) {
  for (const int pods : {3, 4}) {
    Sandbox box;
    for (int i = 0; i < pods; ++i) {
      box.a10_pod(fmt::format("p{}", i));
      box.settle();
    }
    box.pool("spec: {disruption: {consolidateAfter: 0s}}");
    box.settle();
    EXPECT_EQ(box.events("Moving").size(), pods == 4 ? 4 : 0);
    EXPECT_EQ(box.created, pods == 4 ? 5 : 3);
  }
}

TEST_F(GivingUp, RespectsWhatHoldsAPod) {
  struct Case {
    std::string kind, name;
    std::string_view patch;
    bool consolidates, returns;
  };
  const Case cases[] = {
      {"NodePool", "pool", "{}", true, true},
      {"NodePool", "pool", "spec: {disruption: {consolidationPolicy: WhenEmpty}}", false, true},
      {"NodePool", "pool",
       R"(spec: {disruption: {budgets: [{nodes: "0", reasons: [Underutilized]}]}})", false, true},
      {"NodePool", "pool", R"(spec: {disruption: {budgets: [{nodes: "0", reasons: [Drifted]}]}})",
       true, false},
      {"NodePool", "pool",
       R"(spec: {disruption: {budgets: [{nodes: "0", schedule: "0 9 * * mon", duration: 8h}]}})",
       false, false},
      {"NodePool", "pool",
       R"(spec: {disruption: {budgets: [{nodes: "0", schedule: "0 9 * * tue", duration: 8h}]}})",
       true, true},
      {"NodePool", "pool",
       R"(spec: {disruption: {budgets: [{nodes: "9", schedule: soon, duration: 8h}]}})", false,
       false},
      {"Pod", "kept", R"(metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}})", false,
       false},
      {"Pod", "kept", "metadata: {annotations: {karpenter.sh/do-not-disrupt: 30s}}", true, true},
      {"Pod", "kept", "metadata: {labels: {drover.dev/service: null}}", false, true},
      {"Pod", "kept", "metadata: {labels: {leaderworkerset.sigs.k8s.io/name: set}}", false, true},
      {"OpenModel", "m", "spec: {inferenceConfig: {flavors: [{name: h100}]}}", false, false},
      {"PodDisruptionBudget", "b", "{metadata: {namespace: ns}, spec: {selector: {}}}", false,
       false},
      {"PodDisruptionBudget", "b",
       "{metadata: {namespace: ns}, spec: {selector: {}}, status: {disruptionsAllowed: 1}}", true,
       true},
      {"PodDisruptionBudget", "b", "{metadata: {namespace: other}, spec: {selector: {}}}", true,
       true}};
  const Underused start;
  for (const Case& each : cases) {
    Underused box = start;
    box.put(each.kind, each.name, each.patch);
    Underused wishing = box;
    box.after(61s);
    EXPECT_EQ(box.created == 2, each.consolidates) << each.patch;
    wishing.pod("kept", "metadata: {annotations: {drover.dev/move: wanted}}");
    wishing.after(31s);
    EXPECT_EQ(wishing.annotation("kept", "move"), each.returns ? "better-flavor" : "wanted")
        << each.patch;
  }
}

TEST_F(GivingUp, AMoveUnderWaySpendsTheBudget) {
  pool(R"(spec: {disruption: {budgets: [{nodes: "1"}]}})");
  pod("other");
  settle();
  for (const char* name : {"kept", "other"})
    pod(name, "metadata: {annotations: {drover.dev/move: wanted}}");
  think();
  EXPECT_THAT((Names{annotation("kept", "move"), annotation("other", "move")}),
              testing::UnorderedElementsAre("wanted", "better-flavor"));
  EXPECT_THAT(events("MoveBlocked"), ElementsAre(HasSubstr("budget")));
}

TEST_F(GivingUp, CallsItOffIfNoSuccessorAppears) {
  after(61s);
  settle();
  after(121s);
  EXPECT_THAT(events("ConsolidationCalledOff"), ElementsAre(HasSubstr("kept is not moving")));
}

TEST_F(GivingUp, CallsItOffIfTheBudgetClosesWhileTheReplacementStarts) {
  after(61s);
  pool(R"(spec: {disruption: {budgets: [{nodes: "0"}]}})");
  settle();
  EXPECT_THAT(events("ConsolidationCalledOff"), ElementsAre(HasSubstr("budget")));
  EXPECT_THAT(events("Moving"), IsEmpty());
}

TEST_F(GivingUp, AnEmptyNodeThatMustWaitHoldsUpNoConsolidation) {
  pool(R"(spec: {disruption: {budgets: [{nodes: "0", reasons: [Empty]}]}})");
  pod("p");
  settle();
  erase("Pod", "p");
  after(61s);
  EXPECT_THAT(events("Consolidating"), SizeIs(1));
}

TEST_F(GivingUp, APodThatIsBoundBeforeTheDeletionLandsSavesItsNode) {
  erase("Pod", "kept");
  think();
  wait(61s);
  EXPECT_EQ(pass([] { return false; }), 1);
  put("Pod", "late", fmt::format("spec: {{nodeName: {}}}", claim_names().at(0)));
  think();
  EXPECT_THAT(claims(), SizeIs(1));
}

TEST_F(GivingUp, OnlyAGrantedMoveSpendsTheBudgetAndNotForEver) {
  pool(R"(spec: {disruption: {consolidationPolicy: WhenEmpty, budgets: [{nodes: "1"}]}})");
  for (const char* name : {"forger", "gone"}) pod(name);
  settle();
  pod("forger", "metadata: {annotations: {drover.dev/move: better-flavor}}");
  pod("kept", "metadata: {annotations: {drover.dev/move: wanted}}");
  erase("Pod", "gone");
  after(61s);
  EXPECT_EQ(annotation("kept", "move"), "better-flavor");
  EXPECT_THAT(claims(), SizeIs(2));
  restart();
  after(1h);
  EXPECT_EQ(annotation("kept", "move"), "");
  pod("kept", "metadata: {annotations: {drover.dev/move: wanted}}");
  think();
  EXPECT_THAT(events("MoveBlocked"), ElementsAre(HasSubstr("its last move")));
}

WallTime monday_noon() { return std::chrono::sys_days(std::chrono::year(2026) / 1 / 5) + 12h; }

TEST(Budgets, ReadCronLines) {
  const std::tuple<std::string_view, Duration, std::optional<bool>> cases[] = {
      {"0 12 * * *", 1min, true},    {"0 11 * * *", 1h, false},      {"0 11 * * *", 61min, true},
      {"*/20 * * * *", 1min, true},  {"7/20 * * * *", 13min, false}, {"7/20 * * * *", 14min, true},
      {"0 9 * * MON-fri", 8h, true}, {"0 9 * * sat,0", 8h, false},   {"0 23 * * 7", 14h, true},
      {"0 9 5 * fri", 8h, true},     {"0 9 5 feb *", 8h, false},     {"@daily", 13h, true},
      {"@yearly", 100h, false},      {"0 0 30 2 *", 8000h, false},   {"60 * * * *", 1h, {}},
      {"* * * *", 1h, {}},           {"*/0 * * * *", 1h, {}},        {"5-1 * * * *", 1h, {}},
      {", * * * *", 1h, {}}};
  for (const auto& [line, duration, expected] : cases) {
    const auto within = is_within(line, duration, monday_noon());
    EXPECT_EQ(within ? std::optional(*within) : std::nullopt, expected) << line;
  }
}

TEST(Budgets, TheSmallestCountsAndPercentagesRoundUp) {
  const std::vector<api::DisruptionBudget> budgets{{"10%"}, {"1", {"Drifted"}}};
  EXPECT_EQ(allowed_disruptions(budgets, "Empty", 21, monday_noon()), 3);
  EXPECT_EQ(allowed_disruptions(budgets, "Drifted", 21, monday_noon()), 1);
  EXPECT_THAT(allowed_disruptions({{{"many"}}}, "Empty", 21, monday_noon()).error().message,
              HasSubstr("budgets[0]"));
}

TEST(Sightings, DoNotShrinkWhatANodeClassDecides) {
  const auto sized = [](std::int64_t each) {
    return api::ResourceList{{"cpu", Quantity(each)}, {"ephemeral-storage", Quantity(each)}};
  };
  Ledger ledger;
  ledger.add_sighting(
      {.labels = {{std::string(api::node_label::instance_type), "t"}}, .allocatable = sized(2)});
  const auto amended = ledger.amend(
      std::make_shared<const Catalog>(1, InstanceType{"t", sized(8), sized(8)}), monday_noon());
  EXPECT_EQ(amended->front().allocatable.at("cpu").units(), 2);
  EXPECT_EQ(amended->front().allocatable.at("ephemeral-storage").units(), 8);
}

TEST(Shortages, DoubleOncePerRoundUpToTheLimit) {
  const std::vector<std::string> key{"t/a/spot"};
  Ledger ledger;
  WallTime now = monday_noon();
  for (const Duration pause : {3min, 6min, 12min, 24min, 48min, 60min, 60min}) {
    const Attempt attempt{"sold out", "m", now};
    now += 1s;
    for (int claims = 0; claims < 3; ++claims) ledger.add_shortage(key, attempt, now, {});
    EXPECT_NE(ledger.in_force(key[0], now + pause - 1s), nullptr);
    EXPECT_EQ(ledger.in_force(key[0], now += pause), nullptr);
  }
  EXPECT_EQ(Ledger::parse(ledger.text()), ledger);
  ledger.add_success(key[0], now);
  EXPECT_THAT(ledger.shortages, IsEmpty());
  EXPECT_FALSE(Ledger::parse(R"({"version": 2})"));
}

}  // namespace
}  // namespace drover::capacity::managed
