#include "uninstall/plan.h"

#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "base/yaml.h"
#include "tests/support/check.h"

namespace drover::uninstall {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Named team/a.
Item item_of(std::string_view kind, std::string_view metadata, std::string_view rest = "") {
  const std::string text =
      fmt::format("metadata: {{name: a, namespace: team, {}}}\n{}", metadata, rest);
  return must(Item::read({"", "v1", kind, "things"}, must(yaml::parse(text))));
}

std::vector<std::string> actions_for(const Survey& seen) {
  std::vector<std::string> actions;
  for (const Change& change : plan(seen, false).changes) actions.push_back(change.action);
  return actions;
}

Survey requester_with(std::string_view our_fields) {
  return {.pods = {item_of("Pod", fmt::format("finalizers: [dual-pods.llm-d.ai/requester], "
                                              "managedFields: [{{manager: drover, fieldsV1: {}}}]",
                                              our_fields))}};
}

TEST(Uninstall, FreesARequesterThatWeBound) {
  const Survey seen =
      requester_with("{'f:metadata': {'f:labels': {'f:dual-pods.llm-d.ai/dual': {}}}}");
  EXPECT_THAT(actions_for(seen), ElementsAre("remove finalizer dual-pods.llm-d.ai/requester"));
}

TEST(Uninstall, LeavesTheFinalizerOfARequesterThatWeOnlyPlaced) {
  const Survey seen = requester_with("{'f:spec': {'f:nodeSelector': {}}}");
  EXPECT_THAT(actions_for(seen), IsEmpty());
  EXPECT_THAT(plan(seen, false).notes, ElementsAre(HasSubstr("never served them: team/a")));
}

TEST(Uninstall, FreesOurWorkloadOfKueue) {
  const Survey seen{.workloads = {item_of("Workload",
                                          "finalizers: [a.b/c, kueue.x-k8s.io/resource-in-use], "
                                          "managedFields: [{manager: drover}]")}};
  EXPECT_THAT(actions_for(seen), ElementsAre("remove finalizer kueue.x-k8s.io/resource-in-use"));
}

TEST(Uninstall, UngatesOurLeaderWorkerSetAndNamesTheUsersOwn) {
  constexpr std::string_view gated =
      "spec: {leaderWorkerTemplate: {workerTemplate: {spec: {schedulingGates: "
      "[{name: drover.dev/capacity}]}}}}";
  const Survey ours{
      .leader_worker_sets = {item_of("LeaderWorkerSet", "labels: {drover.dev/service: a}", gated)}};
  EXPECT_THAT(actions_for(ours),
              ElementsAre("remove scheduling gate drover.dev/capacity, which replaces its pods"));
  const Survey theirs{.leader_worker_sets = {item_of("LeaderWorkerSet", "uid: u", gated)}};
  EXPECT_THAT(actions_for(theirs), IsEmpty());
  EXPECT_THAT(plan(theirs, false).notes, ElementsAre(HasSubstr("nothing will lift: team/a")));
}

TEST(Uninstall, NamesTheGatePolicyAndRolloutsThatAreHalfDone) {
  const Survey seen{
      .quality_gates = {item_of("QualityGate", "uid: a", "status: {phase: Shifting}"),
                        item_of("QualityGate", "uid: b", "status: {phase: Rejected}")},
      .gate_policies = {item_of("MutatingAdmissionPolicy", "uid: c")}};
  EXPECT_THAT(plan(seen, false).notes, ElementsAre(HasSubstr("MutatingAdmissionPolicy"),
                                                   testing::EndsWith("roll them back: team/a")));
}

}  // namespace
}  // namespace drover::uninstall
