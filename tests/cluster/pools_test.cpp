#include "api/service.h"
#include "base/files.h"
#include "kube/crd.h"
#include "pools/controllers.h"
#include "tests/cluster/cluster.h"

namespace drover::cluster {
namespace {

using api::InferenceObjective;

class Pools : public ClusterTest {
 protected:
  Pools() {
    pools::add_controllers(manager, {.scope = {ns}, .routers = &roster});
    must(create(InferenceObjective::resource,
                parsed("{metadata: {name: o}, spec: {poolRef: {name: p}}}")));
  }

  void start() {
    tasks.spawn(manager.run());
    ASSERT_TRUE(eventually([&] { return manager.synced(); }));
  }

  void name_picker(const std::string& service) {
    must(block_on(admin->apply(api::InferencePool{
        {.name = "p", .ns = ns},
        {.selector = {{{"app", "x"}}},
         .target_ports = {{1}},
         .endpoint_picker_ref = api::EndpointPickerRef{.name = service, .port = {{9002}}}}})));
  }

  InferenceObjective objective() {
    return must(block_on(admin->get<InferenceObjective>({ns, "o"})));
  }
  bool has_service(const std::string& name) { return exists({api::Service::resource, {ns, name}}); }
  bool is_accepted() { return kube::is_true(objective().status.conditions, "Accepted"); }

  kube::Manager manager{*client};
  discovery::ReplicaRoster roster{manager, ns};
  TaskGroup tasks;
};

TEST_F(Pools, ConvergeThroughFaults) {
  start();
  const auto seed = fresh_random()();
  SCOPED_TRACE(fmt::format("seed {}", seed));
  proxy.misbehave(0.3, seed);
  for (const std::string service : {"first", "second", "third"}) {
    name_picker(service);
    ASSERT_TRUE(eventually([&] { return has_service(service); }, 2min));
  }
  proxy.misbehave(0, 0);
  EXPECT_TRUE(eventually(
      [&] { return is_accepted() && !has_service("first") && !has_service("second"); }, 2min));
}

TEST_F(Pools, TryAgainAfterAConflictThatChangedNothing) {
  name_picker("epp");
  for (int each = 0; each < 4; ++each) {
    proxy.inject({.on = "/services?fieldManager", .code = 409, .reason = "Conflict"});
  }
  start();
  EXPECT_TRUE(eventually([&] { return has_service("epp"); }));
}

TEST_F(Pools, UndoARivalEverMoreRarely) {
  name_picker("epp");
  start();
  const Instant began = now();
  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(eventually([&] { return is_accepted(); }));
    must(block_on(admin->patch(kube::ref(objective()), {.body = parsed("status: {conditions: []}"),
                                                        .subresource = "status"})));
  }
  EXPECT_GE(now() - began, 3s);
  EXPECT_EQ(proxy.count("/o/status"), 3);
}

TEST_F(Pools, WithAStaleViewOfThePoolLeaveItsNewServiceAlone) {
  name_picker("old");
  proxy.inject({.kind = Fault::Kind::silent_body, .on = "inferencepools?watch"});
  start();
  ASSERT_TRUE(eventually([&] { return has_service("old"); }));

  // Another replica, which sees the change, would do this.
  name_picker("new");
  api::Service made = must(block_on(admin->get<api::Service>({ns, "old"})));
  made.metadata = {.name = "new",
                   .ns = ns,
                   .labels = made.metadata.labels,
                   .owner_references = made.metadata.owner_references};
  const std::size_t checks = proxy.count("inferencepools/p");
  must(block_on(admin->create(made)));
  must(block_on(admin->remove({api::Service::resource, {ns, "old"}})));
  ASSERT_TRUE(eventually([&] { return proxy.count("inferencepools/p") >= checks + 2; }));
  EXPECT_TRUE(has_service("new"));
  EXPECT_FALSE(has_service("old"));
}

TEST_F(Pools, DoWithoutAKindThatTheyMayNotReadUntilTheyMay) {
  name_picker("epp");
  proxy.inject({.on = "/services?limit", .code = 403, .reason = "Forbidden"});
  start();
  EXPECT_TRUE(eventually([&] { return is_accepted() && has_service("epp"); }, 1min));
}

struct SpecCase {
  std::string_view fields;  // Of the spec.
  bool valid;
};

class AttachmentCrds : public ClusterTest {
 protected:
  // The spec as stored, with its defaults, or null if it is refused.
  json::value stored(const kube::Resource& resource, const SpecCase& c) {
    const auto made = create(
        resource, parsed(fmt::format("{{metadata: {{generateName: a}}, spec: {{{}}}}}", c.fields)));
    return made ? made->at("spec") : json::value();
  }

  void check(const kube::Resource& ours, const kube::Resource& older,
             std::span<const SpecCase> cases) {
    for (const SpecCase& c : cases) {
      EXPECT_EQ(stored(ours, c).is_object(), c.valid) << c.fields;
      EXPECT_EQ(stored(older, c), stored(ours, c)) << c.fields;
    }
    const auto text = read_file(
        fmt::format("{}/upstream/crds/llm-d.ai_{}.yaml",
                    environment_variable("DROVER_SHARED_DIR").value_or(DROVER_DEFAULT_SHARED_DIR),
                    ours.plural));
    if (!text) GTEST_SKIP() << "set DROVER_SHARED_DIR to compare with upstream: " << text.error();
    // Under another group, so that both can be installed at once.
    const kube::Resource theirs{"upstream.test.dev", ours.version, ours.kind, ours.plural};
    json::value crd = parsed(*text);
    crd.as_object().erase("status");
    crd.at("metadata") = parsed(fmt::format("name: {}.{}", theirs.plural, theirs.group));
    crd.at_pointer("/spec/group") = theirs.group;
    must(block_on(kube::install_crd(*admin, crd)));
    for (const SpecCase& c : cases) EXPECT_EQ(stored(theirs, c), stored(ours, c)) << c.fields;
  }
};

TEST_F(AttachmentCrds, JudgeAnObjectiveAsUpstreamsDoes) {
  constexpr SpecCase cases[] = {
      {"poolRef: {name: p}", true},
      {"poolRef: {name: p, group: '', kind: A-1}, priority: -2147483648", true},
      {"poolRef: {name: p}, priority: high", false},
      {"priority: 1", false},
      {"poolRef: {}", false},
      {"poolRef: {name: ''}", false},
      {"poolRef: {name: p, group: A}", false},
      {"poolRef: {name: p, kind: 1a}", false},
  };
  check(InferenceObjective::resource, api::ExperimentalObjective::resource, cases);
}

TEST_F(AttachmentCrds, JudgeARewriteAsUpstreamsDoes) {
  constexpr SpecCase cases[] = {
      {"poolRef: {name: p}, rules: [{}]", true},
      {"poolRef: {name: p}", false},
      {"rules: []", false},
      {"poolRef: {name: p}, rules: [{matches: [{model: {value: m}}]}]", true},
      {"poolRef: {name: p}, rules: [{matches: [{model: {value: ''}}]}]", false},
      {"poolRef: {name: p}, rules: [{matches: [{model: {value: m, type: Prefix}}]}]", false},
      {"poolRef: {name: p}, rules: [{matches: [{}]}]", false},
      {"poolRef: {name: p}, rules: [{targets: []}]", false},
      {"poolRef: {name: p}, rules: [{targets: [{weight: 1}]}]", false},
      {"poolRef: {name: p}, rules: [{targets: [{modelRewrite: m, weight: 0}]}]", false},
      {"poolRef: {name: p}, rules: [{targets: [{modelRewrite: m, weight: 1000000}]}]", true},
      {"poolRef: {name: p}, rules: [{targets: [{modelRewrite: m, weight: 1000001}]}]", false},
  };
  check(api::InferenceModelRewrite::resource, api::ExperimentalRewrite::resource, cases);
}

}  // namespace
}  // namespace drover::cluster
