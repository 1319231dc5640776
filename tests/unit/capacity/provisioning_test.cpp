#include <gmock/gmock.h>

#include "sandbox.h"

namespace drover::capacity::managed {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr std::string_view ungated = R"({spec: {schedulingGates: null},
    status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}})";
constexpr std::string_view real_class = R"({status: {conditions: [{type: Ready, status: "True"}]},
    spec: {template: {spec: {nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass}}}}})";

class Provisioning : public testing::Test, public Sandbox {
 public:
  bool is_gated(const std::string& name) const {
    return !at("Pod", name, "/spec/schedulingGates").empty();
  }
  std::string of_claim(std::string_view pointer) const {
    return at("NodeClaim", claim_names().at(0), pointer);
  }
};

TEST_F(Provisioning, ReleasesAPodOnlyOnceItsMachineIsReady) {
  pod("p");
  think();
  EXPECT_THAT(claims(), ElementsAre("h100.x1/a/on-demand"));
  EXPECT_TRUE(is_gated("p"));
  EXPECT_EQ(tally.waiting, 1);
  launch();
  EXPECT_EQ(pass(), 1);
  EXPECT_FALSE(is_gated("p"));
  EXPECT_EQ(at("Pod", "p", "/spec/nodeSelector/drover.dev~1claim"), claim_names()[0]);
  settle();
  EXPECT_EQ(type_of("p"), "h100.x1");
  EXPECT_EQ(annotation("p", "flavor"), "h100");
  EXPECT_EQ(created, 1);
}

TEST_F(Provisioning, AClaimCarriesItsPoolAndItsDaemons) {
  pool(R"(spec: {template: {metadata: {labels: {team: a}, annotations: {note: b}},
      spec: {expireAfter: 5h, taints: [{key: gpus, effect: NoSchedule}], startupTaints: [{key: cni, effect: NoExecute}]}}})");
  put("DaemonSet", "plugin",
      "spec: {template: {spec: {tolerations: [{operator: Exists}], containers: [{resources: "
      "{requests: {cpu: 1}}}]}}}");
  put("DaemonSet", "logs",
      "spec: {template: {spec: {tolerations: [{key: gpus}], containers: [{resources: {requests: "
      "{cpu: 3}}}]}}}");
  pod("p", "spec: {tolerations: [{key: gpus}]}");
  think();
  const std::pair<std::string_view, std::string> expected[] = {
      {"/metadata/labels/team", "a"},
      {"/metadata/labels/drover.dev~1nodepool", "pool"},
      {"/metadata/labels/karpenter.sh~1nodepool", "drover_managed"},
      {"/metadata/annotations/note", "b"},
      {"/metadata/annotations/karpenter.sh~1do-not-disrupt", "true"},
      {"/metadata/annotations/drover.dev~1pods", at("Pod", "p", "/metadata/uid")},
      {"/spec/expireAfter", "5h"},
      {"/spec/taints/0/key", "gpus"},
      {"/spec/taints/1/key", "drover.dev/reserved"},
      {"/spec/taints/1/effect", "PreferNoSchedule"},
      {"/spec/startupTaints/0/key", "cni"},
      {"/spec/requirements/0/values", R"(["h100.x1"])"},
      {"/spec/resources/requests", R"({"cpu":"6","nvidia.com/gpu":"1","pods":"3"})"}};
  for (const auto& [pointer, value] : expected) EXPECT_EQ(of_claim(pointer), value) << pointer;
  EXPECT_THAT(events("ReservedTaintNotTolerated"), SizeIs(1));
}

TEST_F(Provisioning, SaysWhyItBuysNothing) {
  struct Case {
    std::string_view pod, pool, reason, note;
  };
  const Case cases[] = {
      {"metadata: {labels: {llmaz.io/model-name: other}}", "{}", "ModelNotFound", "other"},
      {"metadata: {annotations: {llmaz.io/inference-service-flavors: tpu}}", "{}", "UnknownFlavor",
       "tpu"},
      {"spec: {containers: [{resources: {requests: {nvidia.com/gpu: 9}}}]}", "{}", "NoCapacity",
       "a10: "},
      {"spec: {nodeSelector: {karpenter.sh/nodepool: pool}}", "{}", "NoCapacity",
       "karpenter.sh/nodepool"},
      {"{}", "spec: {replicas: 2}", "NoCapacity", "its size is fixed"},
      {"{}", R"(metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"})", "NoCapacity",
       "being deleted"},
      {"{}", R"(status: {conditions: [{type: Ready, status: "False"}]})", "NoCapacity",
       "not Ready"},
      {"{}", "metadata: {annotations: {drover.dev/reserved: maybe}}", "InvalidPool", "maybe"},
      {ungated, real_class, "NotGated", "the pool pool"}};
  for (const Case& each : cases) {
    Sandbox box;
    box.pod("p", each.pod);
    box.pool(each.pool);
    box.settle();
    box.settle();
    EXPECT_EQ(box.created, 0) << each.note;
    EXPECT_THAT(box.events(each.reason), ElementsAre(HasSubstr(each.note)));
  }
}

TEST_F(Provisioning, PlansForAnUngatedPodOnlyIfKarpenterCannot) {
  struct Case {
    std::string_view real_pool, pod;
    std::size_t claims;
  };
  const Case cases[] = {
      {"{}", "{}", 0},
      {"spec: {template: {spec: {taints: [{key: k, effect: NoSchedule}]}}}", "{}", 1},
      {"{}", "spec: {nodeSelector: {karpenter.k8s.aws/instance-gpu-name: a10}}", 0},
      {"{}", "spec: {nodeSelector: {drover.dev/nodepool: pool}}", 1},
      {"spec: {template: {spec: {requirements: [{key: gpu, operator: NotIn, values: [a10]}]}}}",
       "spec: {nodeSelector: {gpu: a10}}", 1},
      {"metadata: {annotations: {drover.dev/late-labels: late=yes}}",
       R"(spec: {nodeSelector: {late: "yes"}})", 1}};
  for (const Case& each : cases) {
    Sandbox box;
    box.pool(real_class, "real");
    box.pool(each.real_pool, "real");
    box.pod("p", ungated);
    box.pod("p", each.pod);
    box.think();
    EXPECT_EQ(box.created, each.claims) << each.real_pool << each.pod;
    EXPECT_EQ(box.events("NotGated").size(), 1 - each.claims) << each.real_pool << each.pod;
  }
}

TEST_F(Provisioning, RemembersRoomThatItPromisedOnAnothersNode) {
  node("theirs");
  a10_pod("first");
  think();
  EXPECT_EQ(at("Pod", "first", "/spec/nodeSelector"),
            R"({"kubernetes.io/hostname":"host-theirs"})");
  restart();
  a10_pod("second");
  think();
  EXPECT_THAT(claims(), ElementsAre("a10.x1/a/on-demand"));
}

TEST_F(Provisioning, FillsAMachineThatIsOnItsWay) {
  stock["a10.x1/a/on-demand"] = 0;
  a10_pod("p0");
  think();
  launch();
  think();
  a10_pod("p1");
  think();
  EXPECT_THAT(claims(), ElementsAre("a10.x4/a/on-demand"));
  EXPECT_THAT(of_claim("/metadata/annotations/drover.dev~1pods"),
              HasSubstr(at("Pod", "p1", "/metadata/uid")));
}

TEST_F(Provisioning, NeverBuysTwiceWhateverIsLostInACrash) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    Sandbox box;
    box.group("g", 3, 3);
    for (const char* name : {"a", "b", "c", "d", "e"}) box.a10_pod(name);
    for (int crash = 0; crash < 5; ++crash) {
      box.pass([&] { return random() % 2 == 0; });
      box.restart();
      if (random() % 2 == 0) box.launch();
    }
    box.settle();
    EXPECT_EQ(box.created, 5) << "seed " << seed;
    for (const char* name : {"a", "e", "g-0", "g-2"})
      EXPECT_NE(box.type_of(name), "") << "seed " << seed;
  }
}

TEST_F(Provisioning, TriesEveryOfferingBeforeTheNextFlavorAndMendsItself) {
  put("OpenModel", "m",
      R"(spec: {inferenceConfig: {flavors: [{name: a10, nodeSelector: {gpu: a10}}, {name: h100, nodeSelector: {gpu: h100}}]}})");
  pool("spec: {template: {spec: {requirements: []}}}");
  stock = {{"a10.x1/a/spot", 0},
           {"a10.x1/a/on-demand", 0},
           {"a10.x4/a/on-demand", 0},
           {"h100.x1/a/on-demand", 0}};
  pod("p");
  // Each attempt takes longer than the first one's backoff.
  settings.launch_deadline = 1h;
  for (const char* offering :
       {"a10.x1/a/spot", "a10.x1/a/on-demand", "a10.x4/a/on-demand", "h100.x1/a/on-demand"}) {
    think();
    EXPECT_THAT(claims(), ElementsAre(offering));
    restart();
    wait(10min);
    think();
    launch();
  }
  think();
  EXPECT_THAT(annotation("p", "no-capacity"), HasSubstr("sold out"));
  EXPECT_EQ(tally.unplaced, 1);
  stock.erase("h100.x1/a/on-demand");
  wait(3min);
  settle();
  EXPECT_EQ(type_of("p"), "h100.x1");
  EXPECT_EQ(annotation("p", "no-capacity"), "");
  EXPECT_THAT(annotation("p", "better-flavors"), HasSubstr("a10: "));
}

TEST_F(Provisioning, SaysWhyItFellBackEvenIfThatWriteWasLost) {
  stock = {{"h100.x1/a/on-demand", 0}};
  pod("p");
  think();
  launch();
  frozen.insert("p");
  while (created < 2) pass();
  restart();
  frozen.clear();
  settle();
  EXPECT_EQ(annotation("p", "flavor"), "a10");
  EXPECT_THAT(annotation("p", "better-flavors"), HasSubstr("sold out"));
  EXPECT_EQ(events("FellBack").size(), 1);
  EXPECT_EQ(created, 2);
}

TEST_F(Provisioning, NamesWhatAFailedMachineLacked) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"status: {allocatable: {nvidia.com/gpu: null}}", "0 of nvidia.com/gpu"},
      {"spec: {taints: [{key: node.cilium.io/agent-not-ready, effect: NoExecute}]}",
       "node.cilium.io/agent-not-ready"},
      {"status: {allocatable: {cpu: 1}}", "1 of cpu"},
      {"metadata: {labels: {gpu: k80}}", "flavors"}};
  for (const auto& [fault, note] : cases) {
    Sandbox box;
    box.node_faults["h100.x1"] = fault;
    box.pod("p");
    box.settle();
    EXPECT_LE(box.claims().size(), 1) << note;
    box.wait(16min);
    box.settle();
    EXPECT_THAT(box.events("Shortage"), testing::Contains(HasSubstr(note)));
    EXPECT_THAT(box.claims(), ElementsAre("a10.x1/a/on-demand")) << note;
    EXPECT_EQ(box.type_of("p"), "a10.x1") << note;
  }
}

TEST_F(Provisioning, GivesUpALaunchThatHangsAndCapsThoseUnderWay) {
  settings.max_launching = 2;
  for (const char* name : {"a", "b", "c"}) pod(name);
  think();
  EXPECT_THAT(claims(), SizeIs(2));
  EXPECT_EQ(annotation("c", "no-capacity"), "");
  wait(3min);
  think();
  EXPECT_THAT(claims(), testing::Each(HasSubstr("a10")));
  EXPECT_THAT(events("Shortage"), testing::Contains(HasSubstr("not launched within 180s")));
}

TEST_F(Provisioning, AGroupGetsAllItsMachinesOrNone) {
  stock["h100.x1/a/on-demand"] = 1;
  group("g", 2, 1);
  settle();
  EXPECT_EQ(created, 0);
  group("g", 2, 2);
  think();
  launch();
  think();
  EXPECT_TRUE(is_gated("g-0") && is_gated("g-1"));
  settle();
  EXPECT_THAT(claims(), ElementsAre("a10.x1/a/on-demand", "a10.x1/a/on-demand"));
  EXPECT_EQ(type_of("g-0") + type_of("g-1"), "a10.x1a10.x1");
}

TEST_F(Provisioning, ANewLeaderWaitsForWorkersOfItsOwn) {
  group("g", 2, 2);
  settle();
  erase("Pod", "g-0");
  wait(5s);
  group("g", 2, 1);
  pod("g-0", R"(metadata: {labels: {leaderworkerset.sigs.k8s.io/worker-index: "0"}})");
  settle();
  EXPECT_TRUE(is_gated("g-0"));
  erase("Pod", "g-1");
  group("g", 2, 2);
  settle();
  EXPECT_EQ(type_of("g-0") + type_of("g-1"), "h100.x1h100.x1");
  EXPECT_EQ(created, 2);
}

TEST_F(Provisioning, AGroupTakesItsFlavorFromItsClaimAndNotFromAStaleNote) {
  group("g", 2, 2);
  pod("g-0", "metadata: {annotations: {drover.dev/flavor: a10}}");
  pass([landed = 0] mutable { return ++landed == 1; });
  restart();
  think();
  EXPECT_THAT(claims(), ElementsAre("h100.x1/a/on-demand", "h100.x1/a/on-demand"));
}

TEST_F(Provisioning, CountsKarpentersClaimsAgainstThePoolsLimit) {
  pool("spec: {limits: {nvidia.com/gpu: 2}}");
  put("NodeClaim", "stock",
      "{metadata: {labels: {karpenter.sh/nodepool: pool}}, status: {capacity: {nvidia.com/gpu: "
      "1}}}");
  pod("a");
  think();
  pod("b");
  settle();
  EXPECT_EQ(created, 1);
  EXPECT_THAT(annotation("b", "no-capacity"), HasSubstr("limit"));
}

TEST_F(Provisioning, WaitsForALateLabel) {
  pool("metadata: {annotations: {drover.dev/late-labels: driver=580}}");
  pod("p", R"(spec: {nodeSelector: {driver: "580"}})");
  settle();
  EXPECT_TRUE(is_gated("p"));
  node(claim_names().at(0), R"(metadata: {labels: {driver: "580"}})");
  settle();
  EXPECT_EQ(type_of("p"), "h100.x1");
  EXPECT_EQ(created, 1);
}

TEST_F(Provisioning, LearnsTimeSlicingFromANode) {
  node_faults["h100.x1"] =
      "status: {capacity: {nvidia.com/gpu: 3}, allocatable: {nvidia.com/gpu: 3}}";
  pod("p0");
  settle();
  restart();
  for (int i = 1; i < 6; ++i) pod(fmt::format("p{}", i));
  think();
  ASSERT_EQ(created, 2);
  for (const std::string& name : claim_names())
    EXPECT_EQ(at("NodeClaim", name, "/spec/resources/requests/nvidia.com~1gpu"), "1");
  settle();
  for (int i = 0; i < 6; ++i) EXPECT_EQ(type_of(fmt::format("p{}", i)), "h100.x1");
}

TEST_F(Provisioning, WaitsForANewNodeToSliceItsDevices) {
  const std::string sliced =
      "status: {capacity: {nvidia.com/gpu: 2}, allocatable: {nvidia.com/gpu: 2}}";
  node_faults["h100.x1"] = sliced;
  for (const char* name : {"a", "b"}) {
    pod(name);
    settle();
  }
  node_faults.clear();
  wait(1h);
  for (const char* name : {"c", "d"}) pod(name);
  settle();
  for (const std::string& name : claim_names()) node(name, sliced);
  settle();
  EXPECT_EQ(type_of("d"), "h100.x1");
  EXPECT_EQ(created, 2);
}

TEST_F(Provisioning, AMachineThatIsSmallerThanListedKeepsThePodsThatFit) {
  market[1].allocatable["cpu"] = Quantity(6);
  for (const char* name : {"a", "b", "c", "d"}) a10_pod(name);
  settle();
  EXPECT_THAT(claims(), ElementsAre("a10.x1/a/on-demand", "a10.x4/a/on-demand"));
  EXPECT_THAT(events("Shortage"), IsEmpty());
}

TEST_F(Provisioning, WithNoCatalogueOneProbeSizesTheRest) {
  catalog = nullptr;
  stock = {{"h100.x1/a/on-demand", 0}, {"a10.x1/a/on-demand", 0}};
  for (int i = 0; i < 9; ++i) pod(fmt::format("p{}", i));
  think();
  EXPECT_EQ(created, 1);
  settle();
  EXPECT_THAT(claims(),
              ElementsAre("a10.x4/a/on-demand", "a10.x4/a/on-demand", "a10.x4/a/on-demand"));
  EXPECT_EQ(created, 4);
  for (int i = 0; i < 9; ++i) EXPECT_EQ(annotation(fmt::format("p{}", i), "flavor"), "a10");
}

TEST_F(Provisioning, WithNoCatalogueAGroupPastTheLimitKeepsNothing) {
  catalog = nullptr;
  pool("spec: {limits: {nodes: 1}}");
  stock["a10.x4/a/on-demand"] = 0;
  group("g", 2, 2);
  settle();
  EXPECT_THAT(claims(), IsEmpty());
  EXPECT_THAT(annotation("g-1", "no-capacity"), HasSubstr("limit"));
}

TEST_F(Provisioning, AReleasedPodIsNeverStuck) {
  const std::string_view refused =
      R"(status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]})";
  for (const char* name : {"full", "gone", "orphan"}) {
    node(name);
    a10_pod(name);
    think();
  }
  pod("full", refused);
  pod("orphan", "metadata: {ownerReferences: null}");
  erase("Node", "gone");
  erase("Node", "orphan");
  think();
  wait(2s);
  think();
  EXPECT_EQ(at("Pod", "gone", "/metadata/name") + at("Pod", "full", "/metadata/name"), "full");
  wait(1min);
  think();
  EXPECT_EQ(at("Pod", "full", "/metadata/name") + at("Pod", "orphan", "/metadata/name"), "orphan");
  EXPECT_THAT(events("Stranded"), testing::Contains(HasSubstr("no controller")));
}

TEST_F(Provisioning, PodsThatTheSchedulerRefusesDoNotBuyMachineAfterMachine) {
  for (int i = 0; i < 6; ++i) {
    const std::string name = fmt::format("p{}", i);
    pod(name,
        R"(status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: no volume}]})");
    settle();
    if (i == 1) {
      EXPECT_THAT(annotation(name, "no-capacity"), HasSubstr("no volume"));
    }
    wait(61s);
    think();
    erase("Pod", name);
  }
  EXPECT_EQ(created, 1);
}

TEST_F(Provisioning, AnotherPodOnTheNodeDoesNotLiftItsDeadline) {
  node_faults["h100.x1"] = "status: {allocatable: {nvidia.com/gpu: null}}";
  pod("p");
  settle();
  put("Pod", "lodger", fmt::format("spec: {{nodeName: {}}}", claim_names().at(0)));
  wait(16min);
  settle();
  EXPECT_EQ(type_of("p"), "a10.x1");
  EXPECT_EQ(type_of("lodger"), "h100.x1");
  wait(4min);
  think();
  EXPECT_EQ(tally.shortages, 0);
}

TEST_F(Provisioning, AMisfitThatIsNotTheMachinesFaultIsNoShortage) {
  const std::array<std::string, 3> cases[] = {
      {"Pod", "p", "spec: {nodeSelector: {new: wish}}"},
      {"Pod", "p", "metadata: {annotations: {llmaz.io/inference-service-flavors: a10}}"},
      {"Node", "", "spec: {unschedulable: true}"},
      {"DaemonSet", "d",
       "spec: {template: {spec: {tolerations: [{operator: Exists}], containers: [{resources: "
       "{requests: {cpu: 7}}}]}}}"}};
  for (const auto& [kind, name, patch] : cases) {
    Sandbox box;
    box.pod("p");
    box.think();
    box.launch();
    box.put(kind, name.empty() ? box.claim_names().at(0) : name, patch);
    box.think();
    EXPECT_THAT(box.events("Released"), IsEmpty()) << patch;
    EXPECT_THAT(box.events("Shortage"), IsEmpty()) << patch;
  }
}

TEST_F(Provisioning, APodThatCannotBeWrittenGoesLastAndLosesItsMachine) {
  frozen = {"a"};
  pool("spec: {disruption: {consolidateAfter: 0s}}");
  pod("a");
  settle();
  pod("b");
  pass();
  EXPECT_EQ(last_writes.front().verb, Write::Verb::create);
  EXPECT_EQ(last_writes.back().target.key.name, "a");
  for (const Duration pause : {61s, 2s, 2s}) {
    wait(pause);
    settle();
  }
  EXPECT_THAT(events("Unwritable"), ElementsAre(HasSubstr("denied")));
  EXPECT_THAT(claims(), SizeIs(1));
  frozen.clear();
  wait(3min);
  settle();
  EXPECT_EQ(type_of("a"), "h100.x1");
}

TEST_F(Provisioning, AForgedReleaseHoldsNoRoomForLong) {
  for (const bool pinned : {false, true}) {
    Sandbox box;
    box.node("theirs");
    box.pod("forged",
            "{metadata: {annotations: {drover.dev/node: theirs}}, spec: {schedulingGates: null}}");
    if (pinned) box.pod("forged", "spec: {nodeSelector: {kubernetes.io/hostname: host-theirs}}");
    box.think();
    box.wait(pinned ? 61s : 0s);
    box.a10_pod("p");
    box.think();
    EXPECT_EQ(box.annotation("p", "node"), "theirs");
  }
}

TEST_F(Provisioning, ADaemonThatFitsNowhereStopsNothing) {
  put("DaemonSet", "vast",
      "spec: {template: {spec: {tolerations: [{operator: Exists}], containers: [{resources: "
      "{requests: {cpu: 1000}}}]}}}");
  pod("p");
  settle();
  EXPECT_EQ(type_of("p"), "h100.x1");
  EXPECT_EQ(of_claim("/spec/taints/0/effect"), "NoSchedule");
}

TEST_F(Provisioning, AnUngatedPodThatIsRefusedLosesItsMachine) {
  pod("p", ungated);
  settle();
  EXPECT_THAT(claims(), SizeIs(1));
  wait(61s);
  settle();
  EXPECT_THAT(events("Stranded"), SizeIs(1));
  EXPECT_THAT(claims(), IsEmpty());
}

}  // namespace
}  // namespace drover::capacity::managed
