#include <fmt/ranges.h>

#include "discovery/replica_lease.h"
#include "discovery/replica_roster.h"
#include "tests/cluster/cluster.h"

namespace drover::cluster {
namespace {

constexpr Duration short_lease = 3s;
constexpr Duration long_lease = 10min;  // So that only news is written while a test lasts.

// A router of one namespace behind a proxy of its own. Requests are picked and never sent.
class TestRouter {
 public:
  TestRouter(const kube::Config& config, const std::string& ns, std::uint16_t port,
             Duration duration, std::vector<Fault> faults)
      : proxy(config),
        client_(must(kube::Client::create(proxy.config(), {.strict_fields = true}))),
        manager_(*client_),
        directory_(balancer_, {},
                   [this](auto made) {
                     lease.track(*made);
                     table_ = std::move(made);
                   }),
        feed_(manager_, directory_,
              {.scope = {ns, "pool"},
               .selector = kube::LabelSelector{{{"app", "engine"}}},
               .ports = {port}}),
        lease(manager_, feed_, balancer_, {.ns = ns, .duration = duration}) {
    for (Fault& fault : faults) proxy.inject(std::move(fault));
    tasks_.spawn(manager_.run());
    block_on(feed_.wait_synced());
    directory_.open();
    ensure(eventually([this] { return table_ != nullptr; }), "a table is published");
  }

  // A request that is under way at this address, if the router may send one there.
  std::optional<routing::Assignment> send(std::string_view host, std::string_view model = "m") {
    const std::array only{host};
    auto picked = balancer_.pick(*table_->pools.begin()->second.any,
                                 {.prompt = &prompt_, .model = model, .subset = only});
    return picked ? std::optional(std::move(*picked)) : std::nullopt;
  }
  bool uses(std::string_view host, std::string_view model = "m") {
    return send(host, model).has_value();
  }

  FaultyProxy proxy;

 private:
  std::unique_ptr<kube::Client> client_;
  kube::Manager manager_;
  routing::Balancer balancer_;
  routing::Prompt prompt_;
  std::shared_ptr<const routing::RouteTable> table_;
  discovery::Directory directory_;
  discovery::ClusterFeed feed_;

 public:
  discovery::ReplicaLease lease;

 private:
  TaskGroup tasks_;
};

class Replicas : public ClusterTest {
 protected:
  static constexpr std::string_view sleeper = "127.0.0.2";
  static constexpr std::string_view steady = "127.0.0.3";

  Replicas() {
    std::ignore = create({"", "v1", "ServiceAccount", "serviceaccounts"},
                         parsed("metadata: {name: default}"));
    add_pod("sleeper", sleeper, "{app: engine, drover.dev/may-sleep: 'true'}");
    add_pod("steady", steady, "{app: engine}");
    tasks.spawn(manager.run());
    block_on(manager.wait_synced());
  }

  void add_pod(const std::string& name, std::string_view ip, std::string_view labels) {
    must(create(api::Pod::resource, parsed(fmt::format(R"(
metadata: {{name: {}, labels: {}}}
spec: {{schedulerName: nobody, containers: [{{name: engine, image: none}}]}})",
                                                       name, labels))));
    const json::value status = parsed(
        fmt::format("status: {{podIP: {}, conditions: [{{type: Ready, status: 'True'}}]}}", ip));
    must(block_on(
        admin->patch({api::Pod::resource, {ns, name}}, {.body = status, .subresource = "status"})));
  }

  std::unique_ptr<TestRouter> start(Duration duration, std::vector<Fault> faults = {}) {
    return std::make_unique<TestRouter>(admin_config(), ns, engines.address().port, duration,
                                        std::move(faults));
  }

  std::unique_ptr<TestRouter> join(Duration duration) {
    auto router = start(duration);
    EXPECT_TRUE(eventually([&] { return router->uses(sleeper); }));
    return router;
  }

  void drain(const discovery::Drain& what) {
    json::object annotations{{what.annotation_key(), fmt::to_string(fmt::join(what.models, ","))}};
    json::value change;
    change.set_at_pointer("/metadata/annotations", std::move(annotations));
    must(block_on(admin->patch({api::Pod::resource, {ns, "sleeper"}}, {.body = change})));
  }

  bool is_drained(const std::string& token) {
    return must(block_on(roster.is_drained({ns, "sleeper"}, token)));
  }

  void await_renewals(const TestRouter& router, std::size_t count) {
    const std::size_t goal = router.proxy.writes() + count + 1;
    ASSERT_TRUE(eventually([&] { return router.proxy.writes() >= goal; }));
  }

  // Holds the pods' port, where nothing answers.
  net::Listener engines = must(net::Listener::open({std::string(sleeper), 0}));
  kube::Manager manager{*client};
  discovery::ReplicaRoster roster{manager, ns};
  TaskGroup tasks;
};

TEST_F(Replicas, ReportDemandAndFinishedDrainsAtOnce) {
  const auto first = join(long_lease);
  const auto second = join(long_lease);
  ASSERT_TRUE(eventually([&] { return roster.size() == 2; }));
  int changes = 0;
  const auto handle = roster.on_change([&] { ++changes; });
  auto adapter = first->send(sleeper, "adapter");
  auto base = second->send(sleeper, "base");
  ASSERT_TRUE(eventually([&] { return roster.demand()[ns + "/pool"].running == 2; }));
  EXPECT_EQ(changes, 2);

  drain({"unload", {"adapter"}});
  ASSERT_TRUE(eventually([&] { return !first->uses(sleeper, "adapter"); }));
  EXPECT_TRUE(first->uses(sleeper, "base"));
  EXPECT_FALSE(is_drained("unload"));
  adapter.reset();
  EXPECT_TRUE(eventually([&] { return is_drained("unload"); }));

  drain({"sleep"});
  ASSERT_TRUE(eventually([&] { return !second->uses(sleeper, "base"); }));
  EXPECT_FALSE(is_drained("sleep"));
  base.reset();
  EXPECT_TRUE(eventually([&] { return is_drained("sleep"); }));

  block_on(first->lease.leave());
  EXPECT_FALSE(exists({kube::Lease::resource, first->lease.key()}));
}

TEST_F(Replicas, WriteAtABoundedRateHoweverDemandFlickers) {
  const auto router = join(long_lease);
  const Instant began = now();
  const std::size_t before = router->proxy.writes();
  for (int i = 0; i < 300; ++i) {
    const auto request = router->send(steady);
    block_on(sleep_for(1ms));
  }
  EXPECT_LE(router->proxy.writes() - before, (now() - began) / 100ms + 1);
}

TEST_F(Replicas, OneThatDiesHoldsUpADrainOnlyUntilItsLeaseIsCollected) {
  auto router = join(short_lease);
  const kube::Ref lease{kube::Lease::resource, router->lease.key()};
  router.reset();
  drain({"t"});
  EXPECT_TRUE(eventually([&] { return is_drained("t"); }));
  EXPECT_FALSE(exists(lease));
}

TEST_F(Replicas, OneThatLosesTheApiServerStopsBeforeOthersGoOnAndReturnsOnlyWhenUpToDate) {
  const auto router = join(short_lease);
  router->proxy.set_down(true);
  drain({"t"});
  ASSERT_TRUE(eventually([&] { return is_drained("t"); }));
  EXPECT_FALSE(router->uses(sleeper));
  EXPECT_TRUE(router->uses(steady));

  // It can write again, but its watch of the pods hangs.
  router->proxy.inject({.kind = Fault::Kind::silent_body, .on = "pods?watch"});
  router->proxy.set_down(false);
  ASSERT_TRUE(eventually([&] { return roster.size() == 1 && !router->proxy.faults_left(); }));
  await_renewals(*router, 2);
  EXPECT_FALSE(router->uses(sleeper));

  router->proxy.cut();
  EXPECT_TRUE(eventually([&] { return is_drained("t"); }, 2min));
  kubectl({"annotate", "pod/sleeper", "drover.dev/drain.t-"});
  EXPECT_TRUE(eventually([&] { return router->uses(sleeper); }));
}

TEST_F(Replicas, OneWithAStaleWatchHoldsUpADrainEvenIfTheRosterHasNotSeenIt) {
  proxy.inject({.kind = Fault::Kind::silent_body, .on = "leases?watch"});
  proxy.cut();
  ASSERT_TRUE(eventually([&] {
    if (proxy.faults_left()) proxy.cut();
    return !proxy.faults_left();
  }));
  const auto router = start(long_lease, {{.kind = Fault::Kind::silent_body, .on = "pods?watch"}});
  ASSERT_TRUE(eventually([&] { return router->uses(sleeper); }));
  drain({"t"});
  EXPECT_EQ(roster.size(), 0);
  EXPECT_FALSE(is_drained("t"));
}

TEST_F(Replicas, OneThatStartsDuringADrainNeverUsesThePod) {
  drain({"t"});
  EXPECT_TRUE(is_drained("t")) << "there is no router";
  const auto router = start(long_lease);
  EXPECT_TRUE(eventually([&] {
    EXPECT_FALSE(router->uses(sleeper));
    return roster.size() == 1 && is_drained("t");
  }));
}

TEST_F(Replicas, ARosterWithAStaleWatchBuriesNobody) {
  const auto router = join(short_lease);
  ASSERT_TRUE(eventually([&] { return roster.size() == 1; }));
  const auto lease = must(block_on(admin->get<kube::Lease>(router->lease.key())));
  proxy.inject({.kind = Fault::Kind::silent_body, .on = "leases?watch"});
  proxy.cut();
  ASSERT_TRUE(eventually([&] { return proxy.count("DELETE") > 0; }));
  await_renewals(*router, 1);
  EXPECT_EQ(must(block_on(admin->get<kube::Lease>(router->lease.key()))).metadata.uid,
            lease.metadata.uid);
}

TEST_F(Replicas, OneThatMayNotWriteServesWhatCannotSleep) {
  const auto router = start(short_lease, {{.on = "PATCH", .code = 403, .reason = "Forbidden"}});
  ASSERT_TRUE(eventually([&] { return !router->proxy.faults_left(); }));
  EXPECT_FALSE(router->uses(sleeper));
  EXPECT_TRUE(router->uses(steady));
}

}  // namespace
}  // namespace drover::cluster
