#include "kube/campaign.h"
#include "kube/crd.h"
#include "tests/cluster/cluster.h"
#include "tests/cluster/mirror.h"

namespace drover::cluster {
namespace {

// One process's worth of controllers.
struct Replica {
  Replica(kube::Client& client, kube::ManagerOptions options, Registry& registry)
      : manager(client, std::move(options)), controller(make_mirror_controller(manager, registry)) {
    tasks.spawn(manager.run());
    tasks.spawn(lead());
  }

  Replica(kube::Client& client, const kube::ManagerOptions& options, Registry& registry,
          Duration term)
      : manager(client, options),
        controller(make_mirror_controller(manager, registry)),
        campaign(std::make_unique<kube::Campaign>(manager, metrics, kube::Key{options.ns, "leader"},
                                                  term)) {
    tasks.spawn(manager.run());
    tasks.spawn(campaign->run([this] { return lead(); }));
  }

  Task<> lead() {
    co_await manager.wait_synced();
    const auto held = std::make_shared<bool>();
    leading = held;
    co_await controller->run();
  }
  bool leads() const { return !leading.expired(); }

  Metrics metrics;
  kube::Manager manager;
  std::unique_ptr<kube::Controller> controller;
  std::unique_ptr<kube::Campaign> campaign;
  std::weak_ptr<bool> leading;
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
  block_on(replica.manager.events().flush());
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
    ASSERT_TRUE(eventually([&] { return doomed.leads(); }));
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
  Replica first(*client, {.identity = "first", .ns = ns}, registry, 10min);
  ASSERT_TRUE(eventually([&] { return first.leads(); }));
  const Replica second(*admin, {.identity = "second", .ns = ns}, registry, 3s);
  put_config("source");
  put_mirror("m");
  ASSERT_TRUE(copied("m", "1"));
  EXPECT_TRUE(eventually([&] { return second.manager.synced(); }));
  EXPECT_EQ(second.controller->counts().passes, 0);

  first.tasks.cancel();
  block_on(first.campaign->release());
  EXPECT_TRUE(eventually([&] { return second.controller->counts().passes > 0; }));
  EXPECT_EQ(lease().holder_identity, "second");
  EXPECT_EQ(lease().lease_transitions, 1);
}

TEST_F(Manager, StopsWritingBeforeAnotherTakesOver) {
  const Replica first(*client, {.identity = "first", .ns = ns}, registry, 3s);
  ASSERT_TRUE(eventually([&] { return first.leads(); }));
  const Replica second(*admin, {.identity = "second", .ns = ns}, registry, 3s);
  proxy.set_down(true);
  ASSERT_TRUE(eventually([&] { return !first.leads() || second.leads(); }));
  EXPECT_FALSE(first.leads() || second.leads());
  EXPECT_TRUE(eventually([&] { return second.leads(); }));
}

}  // namespace
}  // namespace drover::cluster
