#include "kube/crd.h"
#include "tests/cluster/cluster.h"
#include "tests/cluster/mirror.h"

namespace drover::cluster {
namespace {

// One process's worth of controllers.
struct Replica {
  Replica(kube::Client& client, kube::ManagerOptions options, Registry& registry)
      : manager(client, std::move(options)), controller(&add_mirror_controller(manager, registry)) {
    tasks.spawn(detail::store_result(manager.run(), outcome));
  }

  kube::Manager manager;
  kube::Controller* controller;
  std::optional<Result<>> outcome;
  TaskGroup tasks;
};

class Manager : public ClusterTest {
 protected:
  Manager() { must(block_on(kube::install_crd(*admin, kube::make_crd<Mirror>()))); }

  Mirror put_mirror(const std::string& name) {
    return must(block_on(admin->apply(Mirror{{.name = name, .ns = ns}, {"source"}})));
  }

  std::string reason_of(const std::string& name) {
    const Mirror mirror = must(block_on(admin->get<Mirror>({ns, name})));
    return mirror.status.conditions.empty() ? "" : mirror.status.conditions.front().reason;
  }

  bool copied(const std::string& name, const std::string& value) {
    return eventually([&] {
      const auto copy = block_on(admin->get<api::ConfigMap>({ns, name + "-copy"}));
      return copy && copy->data.at("v") == value && reason_of(name) == "Copied";
    });
  }

  kube::ManagerOptions electing(const std::string& identity, Duration duration) const {
    return {.identity = identity,
            .ns = ns,
            .election = kube::ElectionOptions{{ns, "leader"}, duration, duration * 2 / 3, 100ms}};
  }
  kube::LeaseSpec lease() { return must(block_on(admin->get<kube::Lease>({ns, "leader"}))).spec; }

  Registry registry;
};

TEST_F(Manager, RunsAControllerThroughAnObjectsLife) {
  Replica replica(*client, {.ns = ns}, registry);
  const Mirror mirror = put_mirror("m");
  EXPECT_TRUE(eventually([&] { return reason_of("m") == "SourceNotFound"; }));
  EXPECT_EQ(registry.size(), 1);
  put_config("source", "1");
  EXPECT_TRUE(copied("m", "1"));
  put_config("source", "2");
  EXPECT_TRUE(copied("m", "2"));
  const kube::Ref copy{api::ConfigMap::resource, {ns, "m-copy"}};
  must(block_on(admin->remove(copy)));
  EXPECT_TRUE(copied("m", "2"));
  EXPECT_EQ(controller_of(must(block_on(admin->get<api::ConfigMap>(copy.key))).metadata)->uid,
            mirror.metadata.uid);
  EXPECT_EQ(proxy.count("configmaps?watch=1"), 1) << "one informer serves every use of a kind";

  must(block_on(admin->remove(kube::ref(mirror))));
  EXPECT_TRUE(eventually([&] { return !exists(kube::ref(mirror)); }));
  EXPECT_TRUE(registry.empty());
  replica.manager.stop();
  ASSERT_TRUE(eventually([&] { return replica.outcome.has_value(); }));
  EXPECT_EQ(error_of(*replica.outcome), "no error");
  EXPECT_THAT(kubectl({"get", "events"}), HasSubstr("Copied"));
}

TEST_F(Manager, KeepsSpecAndStatusApart) {
  Mirror mirror{{.name = "m", .ns = ns}, {"source"}};
  set_condition(mirror.status.conditions, {"Ready", "True", "Claimed"}, WallTime(1s));
  const Mirror stored = must(block_on(client->apply(mirror)));
  EXPECT_EQ(reason_of("m"), "");
  must(block_on(client->apply_status(kube::ref(stored), mirror.status)));
  EXPECT_EQ(must(block_on(client->get<Mirror>({ns, "m"}))).status, mirror.status);
  EXPECT_EQ(
      block_on(client->patch(kube::ref(stored), {kube::Patch::Type::strategic, json::object()}))
          .error()
          .code,
      415);
}

TEST_F(Manager, WritesStatusDespiteAStaleVersionButNeverToANamesake) {
  const kube::Ref old = kube::ref(put_mirror("m"));
  const auto write = [&](const char* reason) {
    MirrorStatus status;
    set_condition(status.conditions, {"Ready", "True", reason}, WallTime(1s));
    return block_on(client->apply_status(old, status));
  };
  must(write("First"));
  EXPECT_EQ(proxy.count("/mirrors/m"), 1);
  must(write("Second"));
  EXPECT_EQ(reason_of("m"), "Second");

  must(block_on(client->remove(old)));
  EXPECT_THAT(error_of(write("Revived")), HasSubstr("not found"));
  put_mirror("m");
  EXPECT_THAT(error_of(write("Stale")), HasSubstr("replaced by a namesake"));
  const kube::Patch change{.body = parsed("status: {conditions: []}"), .subresource = "status"};
  EXPECT_THAT(error_of(block_on(client->patch(old, change))), HasSubstr("replaced by a namesake"));
  EXPECT_EQ(reason_of("m"), "");
}

TEST_F(Manager, ConvergesThroughFaultsAndCrashesAndThenRests) {
  const auto seed = static_cast<std::uint64_t>(testing::UnitTest::GetInstance()->random_seed());
  SCOPED_TRACE(fmt::format("--gtest_random_seed={}", seed));
  const std::vector<std::string> names{"a", "b", "c", "d"};
  for (const std::string& name : names) put_mirror(name);
  for (int crash = 0; crash < 4; ++crash) {
    proxy.misbehave(0, seed);
    put_config("source", std::to_string(crash));
    const Replica doomed(*client, {.ns = ns}, registry);
    const std::size_t writes = proxy.writes();
    ASSERT_TRUE(eventually([&] { return doomed.manager.controllers_running(); }));
    proxy.misbehave(0.5, seed + crash);
    ASSERT_TRUE(eventually([&] { return proxy.writes() >= writes + 4; }));
  }
  put_config("source", "last");
  proxy.misbehave(0.2, seed);
  {
    const Replica survivor(*client, {.ns = ns}, registry);
    const std::size_t writes = proxy.writes();
    eventually([&] { return proxy.writes() >= writes + 4; }, 2s);
    proxy.misbehave(0, seed);
    for (const std::string& name : names) EXPECT_TRUE(copied(name, "last")) << name;
  }
  const auto writes = [&] {
    return proxy.count("PATCH /api/v1/") + proxy.count("PATCH /apis/test.");
  };
  const std::size_t before = writes();
  const Replica restarted(*client, {.ns = ns}, registry);
  ASSERT_TRUE(eventually([&] { return restarted.controller->counts().passes >= names.size(); }));
  const std::uint64_t passes = restarted.controller->counts().passes;
  restarted.controller->wake_all();
  ASSERT_TRUE(
      eventually([&] { return restarted.controller->counts().passes >= passes + names.size(); }));
  EXPECT_EQ(writes(), before);
}

TEST_F(Manager, HandsTheLeaseOverWhenItStops) {
  Replica first(*client, electing("first", 10min), registry);
  ASSERT_TRUE(eventually([&] { return first.manager.controllers_running(); }));
  const Replica second(*admin, electing("second", 10min), registry);
  put_config("source");
  put_mirror("m");
  ASSERT_TRUE(copied("m", "1"));
  EXPECT_TRUE(eventually([&] { return second.manager.synced(); }));
  EXPECT_EQ(second.controller->counts().passes, 0);

  first.manager.stop();
  EXPECT_TRUE(eventually([&] { return second.controller->counts().passes > 0; }));
  EXPECT_EQ(lease().holder_identity, "second");
  EXPECT_EQ(lease().lease_transitions, 1);
}

TEST_F(Manager, StopsWritingBeforeAnotherTakesOver) {
  const Replica first(*client, electing("first", 3s), registry);
  ASSERT_TRUE(eventually([&] { return first.manager.controllers_running(); }));
  const Replica second(*admin, electing("second", 3s), registry);
  proxy.set_down(true);
  ASSERT_TRUE(eventually([&] { return first.outcome || second.manager.controllers_running(); }));
  EXPECT_FALSE(first.manager.controllers_running() || second.manager.controllers_running());
  EXPECT_THAT(error_of(must(first.outcome)), HasSubstr("lost the Lease"));
  EXPECT_TRUE(eventually([&] { return second.manager.controllers_running(); }));
}

}  // namespace
}  // namespace drover::cluster
