#include <fmt/ranges.h>

#include "discovery/cluster_members.h"
#include "pools/status_plan.h"
#include "tests/unit/pools/resources.h"

namespace drover::pools {
namespace {

using Texts = std::vector<std::string>;
using testing::HasSubstr;

Texts rules_of(const routing::PoolRules& rules) {
  Texts lines;
  for (const routing::Rewrite& rule : rules.rewrites) {
    std::string& line = lines.emplace_back(fmt::format("{} ->", fmt::join(rule.models, ",")));
    for (const auto& [model, weight] : rule.targets) line += fmt::format(" {}*{}", model, weight);
  }
  for (const auto& [name, priority] : rules.objectives)
    lines.push_back(fmt::format("objective {} {}", name, priority));
  for (const auto& [name, priority] : rules.model_priorities)
    lines.push_back(fmt::format("model {} {}", name, priority));
  return lines;
}

TEST(Resolution, GivesEachAttachmentAVerdictAndThePoolItsRules) {
  using Objective = api::InferenceObjective;
  using Model = api::InferenceModel;
  struct Case {
    std::string_view name;
    Resources resources;
    Texts reasons;
    Texts rules;
  };
  const auto pool = [] { return Resources().pool("p"); };
  const auto alpha = [] { return Resources().alpha_pool("p"); };
  const std::string m_to_x = "[{matches: [{model: {value: m}}], targets: [{modelRewrite: x}]}]";
  const std::string all_to_w = "[{targets: [{modelRewrite: w}]}]";
  const Case cases[] = {
      {"no priority is 0",
       pool().add<Objective>("o", "{poolRef: {name: p}}"),
       {"Accepted"},
       {"objective o 0"}},
      {"another pool", pool().add<Objective>("o", "{poolRef: {name: q}}"), {"PoolNotFound"}},
      {"another group", alpha().add<Objective>("o", "{poolRef: {name: p}}"), {"WrongPoolGroup"}},
      {"another kind",
       pool().add<Objective>("o", "{poolRef: {name: p, kind: Service}}"),
       {"UnknownPoolKind"}},
      {"the newer group wins a name",
       pool()
           .add<Objective>("o", "{poolRef: {name: p}, priority: 1}")
           .add<api::ExperimentalObjective>("o", "{poolRef: {name: p}, priority: 2}"),
       {"Accepted", "NameInUse"},
       {"objective o 1"}},
      {"age comes before name",
       pool().rewrite("z", m_to_x).rewrite("a", m_to_x),
       {"Accepted", "Shadowed"},
       {"m -> x*1"}},
      {"a catch-all shadows only a catch-all",
       pool().rewrite("a", all_to_w).rewrite("b", m_to_x).rewrite("c", all_to_w),
       {"Accepted", "Accepted", "Shadowed"},
       {" -> w*1", "m -> x*1"}},
      {"what is left of a rule holds",
       pool().rewrite("a", m_to_x).rewrite("b", R"([{
           matches: [{model: {value: m}}, {model: {value: k}}],
           targets: [{modelRewrite: w, weight: 3}, {modelRewrite: z, weight: 1}]}])"),
       {"Accepted", "Accepted"},
       {"m -> x*1", "k -> w*3 z*1"}},
      {"a rule with no target keeps the name",
       pool().rewrite("a", "[{matches: [{model: {value: m}}]}, {}]"),
       {"Accepted"},
       {"m -> m*1"}},
      {"an invalid one shadows nothing",
       pool()
           .rewrite("a", "[{targets: [{modelRewrite: x, weight: 1}, {modelRewrite: w}]}]")
           .rewrite("b", "[{targets: [{modelRewrite: ''}]}]")
           .rewrite("c", all_to_w),
       {"Invalid", "Invalid", "Accepted"},
       {" -> w*1"}},
      {"an InferenceModel is a rule and a priority",
       alpha()
           .add<Model>("a", R"({poolRef: {name: p}, modelName: m, criticality: Sheddable,
                                targetModels: [{name: x, weight: 5}, {name: w, weight: 0}]})")
           .add<Model>("b", "{poolRef: {name: p}, modelName: m, criticality: Critical}")
           .add<Model>("c", "{poolRef: {name: p}, modelName: k, criticality: Critical}")
           .add<Model>("d", "{poolRef: {name: p}, modelName: o, criticality: Urgent}")
           .add<Model>("e",
                       "{poolRef: {name: p}, modelName: q, targetModels: [{name: x, weight: 0}]}"),
       {"Accepted", "ModelNameInUse", "Accepted", "Invalid", "Invalid"},
       {"m -> x*5", "model k 1", "model m -1"}},
      {"one object in two versions counts once",
       alpha()
           .add<Model>("a", "{poolRef: {name: p}, modelName: m}")
           .add<api::Alpha1Model>("a", "{poolRef: {name: p}, modelName: m}"),
       {"Accepted"},
       {"model m 0"}},
      {"an LLMService stays in its namespace",
       Resources().server_pool("p").add<api::LlmService>("s", R"({
           poolRef: [{name: p}, {name: q, namespace: other}],
           models: [{name: m, targetModels: [{name: x, weight: 2}]}, {name: plain}]})"),
       {"Accepted"},
       {"m -> x*2"}},
  };
  for (const Case& c : cases) {
    const discovery::Resolution resolution = c.resources.resolved();
    Texts reasons;
    reasons.reserve(resolution.attachments.size());
    for (const auto& judged : resolution.attachments) reasons.push_back(judged.verdict.reason);
    EXPECT_EQ(reasons, c.reasons) << c.name;
    EXPECT_EQ(rules_of(resolution.pools.at("p").rules), c.rules) << c.name;
  }
}

TEST(StatusPlan, ReplacesThePlaceholderKeepsTheRestAndThenRests) {
  auto judged = Resources().rewrite("r", "[]").resolved().attachments.front();
  judged.attachment.conditions = {{.type = "Ready", .status = "Unknown", .reason = "Pending"},
                                  {.type = "Audited", .status = "True", .reason = "Other"}};
  const Write write = must(plan_status(judged, WallTime(1h)));
  const auto written =
      must(kube::decode<kube::Conditions>(write.body.at_pointer("/status/conditions")));
  ASSERT_EQ(written.size(), 2);
  EXPECT_EQ(written[0].type, "Audited");
  EXPECT_EQ(written[1], (kube::Condition{"Accepted", "False", "PoolNotFound",
                                         judged.verdict.message, 2, WallTime(1h)}));
  EXPECT_THAT(must(write.notice).note, HasSubstr(R"(InferencePool "p")"));

  judged.attachment.conditions = written;
  EXPECT_FALSE(plan_status(judged, WallTime(2h)));
  ++judged.attachment.generation;
  EXPECT_TRUE(plan_status(judged, WallTime(2h)));
}

api::Pod serving_pod() {
  return {.metadata = {.name = "e", .ns = "a", .uid = "u", .labels = {{"app", "x"}}},
          .status = {.phase = "Running",
                     .pod_ip = "fd00::1",
                     .conditions = {{.type = "Ready", .status = "True"}}}};
}

discovery::Pool pool_among(const Resources& resources, const api::Pod& pod) {
  return describe_pool(resources.resolved().pools.at("p"), {&pod});
}

Texts members_of(const discovery::Pool& pool) {
  Texts members;
  members.reserve(pool.members.size());
  for (const auto& each : pool.members)
    members.push_back(each.facts.id + ' ' + each.origin.address.text());
  return members;
}

constexpr std::string_view two_ports =
    "{selector: {matchLabels: {app: x}}, targetPorts: [{number: 80}, {number: 81}]}";

TEST(Members, OfOnePod) {
  struct Case {
    std::string_view name;
    void (*change)(api::Pod&);
    Texts members;
    bool starting = false;
  };
  const Case cases[] = {
      {"each port is an endpoint",
       [](api::Pod&) {},
       {"a/e-rank-0 [fd00::1]:80", "a/e-rank-1 [fd00::1]:81"}},
      {"the older annotation narrows them, and ranks stay",
       [](api::Pod& pod) {
         pod.metadata.annotations["inference.networking.k8s.io/active-ports"] = "81, 99,x";
       },
       {"a/e-rank-1 [fd00::1]:81"}},
      {"an empty list leaves none",
       [](api::Pod& pod) { pod.metadata.annotations["llm-d.ai/active-ports"] = ""; }},
      {"not ready", [](api::Pod& pod) { pod.status.conditions.clear(); }, {}, true},
      {"being deleted", [](api::Pod& pod) { pod.metadata.deletion_timestamp = WallTime(); }},
      {"failed", [](api::Pod& pod) { pod.status = {.phase = "Failed"}; }},
      {"in another namespace", [](api::Pod& pod) { pod.metadata.ns = "b"; }},
      {"a name is never looked up", [](api::Pod& pod) { pod.status.pod_ip = "localhost"; }},
  };
  for (const Case& c : cases) {
    api::Pod pod = serving_pod();
    c.change(pod);
    const discovery::Pool pool = pool_among(Resources().pool("p", two_ports), pod);
    EXPECT_EQ(members_of(pool), c.members) << c.name;
    EXPECT_EQ(pool.pods_starting, c.starting) << c.name;
  }
}

TEST(Members, OfOlderShapes) {
  const auto expression = [](std::string_view op) {
    return Resources().server_pool(
        "p", fmt::format("{{modelServerSelector: {{matchExpressions: [{{key: app, operator: {}, "
                         "values: [x, w]}}]}}}}",
                         op));
  };
  const std::pair<Resources, Texts> cases[] = {
      {Resources().alpha_pool("p", "{selector: {app: x}, targetPortNumber: 90}"),
       {"a/e-rank-0 [fd00::1]:90"}},
      {Resources().alpha_pool("p", "{selector: {app: x}, targetPortNumber: 65536}"), {}},
      {expression("In"), {"a/e-rank-0 [fd00::1]:8000"}},
      {expression("NotIn"), {}},
      {Resources().server_pool("p"), {}},
  };
  for (const auto& [resources, members] : cases)
    EXPECT_EQ(members_of(pool_among(resources, serving_pod())), members);
  EXPECT_TRUE(pool_among(expression("In"), serving_pod()).traits.target_pod_header);
}

TEST(Members, CarryTheirPodsDrains) {
  api::Pod pod = serving_pod();
  const auto facts = [&] {
    return pool_among(Resources().pool("p", two_ports), pod).members.at(1).facts;
  };
  EXPECT_EQ(facts(), (routing::EndpointFacts{"a/e-rank-1", 1, {{"app", "x"}}}));
  pod.metadata.annotations = {{"drover.dev/drain.1", "org/a, b"}, {"drover.dev/drain.2", "c"}};
  EXPECT_EQ(facts().drained_models, (Texts{"org/a", "b", "c"}));
  EXPECT_FALSE(facts().drained);
  pod.metadata.annotations["drover.dev/drain.3"] = "";
  pod.metadata.labels["drover.dev/may-sleep"] = "";
  EXPECT_TRUE(facts().drained && facts().may_sleep);
}

}  // namespace
}  // namespace drover::pools
