#include <boost/json.hpp>
#include <gmock/gmock.h>

#include "actuation/pods/launcher.h"
#include "actuation/pods/marks.h"
#include "actuation/populator/plan.h"
#include "tests/support/check.h"

namespace drover::actuation {
namespace {

constexpr WallTime noon{12h};

struct Launcher {
  std::string name;
  std::optional<std::size_t> instances = 0;
  std::string node = "a";
  std::string phase = "Running";
  Duration age = 1min;
  bool bound = false;
  bool stale = false;
  bool ready = true;
  bool scheduled = true;
  bool terminating = false;
  bool labelled_stuck = false;
};

// A namespace with the LauncherConfig "lc", and the node "a" with 2 GPUs.
class Scene {
 public:
  Scene() { node("a"); }

  Scene& node(const std::string& name, const api::NodeSpec& spec = {}, std::int64_t gpus = 2) {
    api::Node made{{.name = name, .labels = {{"name", name}}}, spec};
    if (gpus > 0) made.status.allocatable["gpu"] = Quantity(gpus);
    census_.nodes.push_back(std::make_shared<const api::Node>(made));
    return *this;
  }

  Scene& policy(std::int32_t count, const api::EnhancedNodeSelector& selector = {},
                const std::string& config = "lc") {
    census_.policies.push_back(std::make_shared<const api::LauncherPopulationPolicy>(
        api::LauncherPopulationPolicy{{.name = "lpp"}, {selector, {{config, count}}}}));
    return *this;
  }

  Scene& with(const Launcher& given) {
    Pod pod;
    pod.metadata =
        must(kube::decode<kube::ObjectMeta>(recipe().pod_for(given.node, "h").at("metadata")));
    pod.metadata.name = given.name;
    pod.metadata.creation_timestamp = noon - given.age;
    if (given.bound) pod.metadata.annotations[annotation::requester] = "uid name";
    if (given.stale) pod.metadata.annotations[annotation::template_hash] = "old";
    if (given.labelled_stuck) pod.metadata.labels[label::stuck] = "true";
    if (given.terminating) pod.metadata.deletion_timestamp = noon;
    if (given.scheduled) pod.spec.node_name = given.node;
    pod.status.phase = given.phase;
    if (given.ready && given.scheduled) pod.status.conditions = {{"Ready", "True"}};
    census_.launchers.push_back({std::make_shared<const Pod>(pod), given.instances});
    return *this;
  }

  Scene& setback(Duration left, const std::string& refusal = {}) {
    census_.setbacks[recipe().node_hash("a")] = {1, noon + left, refusal};
    return *this;
  }

  Scene& malformed() {
    config_.spec.pod_template.spec.clear();
    return *this;
  }

  PopulationPlan plan() const {
    Census census = census_;
    census.configs = {std::make_shared<const api::LauncherConfig>(config_)};
    return plan_population(census, {});
  }

 private:
  LauncherRecipe recipe() const { return must(LauncherRecipe::of(config_)); }

  api::LauncherConfig config_{
      {.name = "lc"},
      {{.spec = json::parse(R"({"containers": [{"name": "inference-server"}]})").as_object()}}};
  Census census_{.now = noon};
};

std::string steps_of(const PopulationPlan& plan) {
  std::vector<std::string> steps;
  steps.reserve(plan.creations.size());
  for (const auto& each : plan.creations) steps.push_back("create " + each.node);
  for (const auto& each : plan.removals)
    steps.push_back((each.has_failed ? "bury " : "remove ") + each.pod->metadata.name);
  for (const auto& each : plan.markings)
    steps.push_back((each.why_stuck.empty() ? "unmark " : "mark ") + each.pod->metadata.name);
  for (const auto& each : plan.reports)
    for (const std::string& error : each.status.errors)
      steps.push_back(each.about.key.name + ": " + error);
  if (plan.next_look) steps.push_back("wait " + format_duration(*plan.next_look - noon));
  std::string text;
  for (const std::string& step : steps) text += (text.empty() ? "" : ", ") + step;
  return text;
}

struct PlanCase {
  std::string_view name;
  Scene scene;
  std::string_view steps;
};

void expect_steps(std::initializer_list<PlanCase> cases) {
  for (const PlanCase& c : cases) EXPECT_EQ(steps_of(c.scene.plan()), c.steps) << c.name;
}

TEST(Population, CreatesWhatIsMissing) {
  const api::EnhancedNodeSelector only_b{{.match_labels = {{"name", "b"}}}};
  const api::EnhancedNodeSelector mid_sized{{}, {{"gpu", {Quantity(2), Quantity(4)}}}};
  expect_steps({
      {"no policy", Scene(), ""},
      {"the highest count", Scene().node("b").policy(1).policy(2, only_b),
       "create a, create b, create b"},
      {"inclusive ranges",
       Scene()
           .node("b", {}, 4)
           .node("c", {}, 5)
           .node("d", {}, 1)
           .node("e", {}, 0)
           .policy(1, mid_sized),
       "create a, create b"},
      {"bound ones count", Scene().policy(2).with({.name = "x", .bound = true}), "create a"},
      {"settled", Scene().policy(1).with({"x"}), ""},
      {"after those that go", Scene().policy(1).with({.name = "x", .terminating = true}),
       "wait 120s"},
      {"after a pause", Scene().policy(1).setback(4s), "wait 4s"},
      {"once it is over", Scene().policy(1).setback(0s), "create a"},
  });
  EXPECT_EQ(Scene().node("b").policy(100).plan().creations.size(), max_creations_in_a_pass);
}

TEST(Population, RemovesTheLeastValuable) {
  const Launcher unknown{"unknown", std::nullopt};
  expect_steps({
      {"empty first", Scene().policy(1).with({"empty"}).with({"full", 1}), "remove empty"},
      {"then the fewest", Scene().policy(1).with({"one", 1}).with({"two", 2}), "remove one"},
      {"unready first", Scene().policy(1).with({.name = "x", .ready = false}).with({"y"}),
       "remove x, wait 390s"},
      {"never a bound one", Scene().policy(0).with({.name = "x", .bound = true, .stale = true}),
       ""},
      {"no policy spares sleepers", Scene().with({"full", 1}).with({"empty"}).with(unknown),
       "remove empty"},
      {"a count of 0 does not", Scene().policy(0).with({"full", 1}).with(unknown),
       "remove full, remove unknown"},
      {"not before all are known", Scene().policy(1).with({"full", 1}).with(unknown), ""},
      {"a lapse in readiness", Scene().with({.name = "x", .instances = {}, .ready = false}),
       "wait 390s"},
      {"a long one", Scene().with({.name = "x", .instances = {}, .age = 1h, .ready = false}),
       "remove x"},
      {"stale, before its successor",
       Scene().policy(1).with({.name = "x", .instances = 1, .stale = true}), "remove x"},
      {"failed", Scene().policy(1).with({.name = "x", .phase = "Failed"}), "bury x"},
      {"on no node", Scene().with({.name = "x", .instances = 1, .node = "gone"}), "remove x"},
  });
}

TEST(Population, SaysWhatKeepsAPolicyFromBeingMet) {
  const api::NodeSpec cordoned{.unschedulable = true};
  const api::EnhancedNodeSelector only_b{{.match_labels = {{"name", "b"}}}};
  const api::EnhancedNodeSelector no_values{{.match_expressions = {{"name"}}}};
  expect_steps({
      {"a taint", Scene().node("b", {.taints = {{"t", "", "NoSchedule"}}}).policy(1),
       "create a, lpp: node b is short of launchers of lc: it has the taint t:NoSchedule"},
      {"a cordon spares what runs",
       Scene().node("b", cordoned).policy(1, only_b).with({"x", 0, "b"}), ""},
      {"but not what waits",
       Scene()
           .node("b", cordoned)
           .policy(1, only_b)
           .with({.name = "x", .node = "b", .scheduled = false}),
       "remove x, lpp: node b is short of launchers of lc: it is cordoned, wait 60s"},
      {"a refusal", Scene().policy(1).setback(1s, "no quota"),
       "lc: no quota, lpp: node a is short of launchers of lc: no quota, wait 1s"},
      {"no config", Scene().policy(1, {}, "other"), "lpp: LauncherConfig other does not exist"},
      {"a malformed config", Scene().policy(0).with({"x"}).malformed(),
       "lc: podTemplate: no container is called inference-server, "
       "lpp: LauncherConfig lc: podTemplate: no container is called inference-server"},
      {"a bad count", Scene().policy(-1).with({"x"}), "lpp: the count for lc must be 0 to 100"},
  });
  const PopulationPlan plan = Scene().policy(1, no_values).with({"x"}).plan();
  EXPECT_THAT(steps_of(plan), testing::StartsWith("lpp: labelSelector: "));

  Scene crowded;
  for (int i = 0; i < 25; ++i) crowded.node(fmt::format("n{}", i), cordoned);
  EXPECT_EQ(crowded.policy(1).plan().reports.at(0).status.errors.back(), "and 15 more");
}

TEST(Population, MarksAndCountsThoseThatAreStuck) {
  const Launcher unscheduled{.name = "x", .age = 2min, .scheduled = false};
  const Launcher unready{.name = "y", .age = 450s, .ready = false};
  expect_steps({
      {"not yet", Scene().policy(1).with({.name = "x", .age = 119s, .scheduled = false}),
       "wait 1s"},
      {"both kinds", Scene().policy(2).with(unscheduled).with(unready), "mark y, mark x"},
      {"once",
       Scene().policy(1).with({.name = "x", .age = 1h, .ready = false, .labelled_stuck = true}),
       ""},
      {"recovered", Scene().policy(1).with({.name = "x", .labelled_stuck = true}), "unmark x"},
      {"bound", Scene().with({.name = "x", .bound = true, .labelled_stuck = true}), "unmark x"},
  });
  Scene all;
  all.with({.bound = true}).with({}).with({}).with(unscheduled).with(unready).with({.stale = true});
  EXPECT_EQ(all.plan().phases.at("lc"), (PhaseCounts{1, 2, 1, 1, 1}));
  EXPECT_EQ(Scene().plan().phases.at("lc"), PhaseCounts{});
}

}  // namespace
}  // namespace drover::actuation
