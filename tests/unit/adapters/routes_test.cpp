#include "discovery/adapter_book.h"
#include "discovery/directory.h"
#include "tests/unit/routing/pool.h"

namespace drover::discovery {
namespace {

using routing::AdapterOffer;

// One pool, whose pods a and b both list the adapter under an old and a new name.
class AdapterRoutes : public testing::Test {
 public:
  routing::RouteTable table(const std::vector<std::string>& pods = {"a", "b"}) {
    const std::vector<engine::Model> listed{{.id = "base"},
                                            {.id = "sql", .parent = "base"},
                                            {.id = "sql_0123456789", .parent = "base"}};
    std::vector<routing::PoolView> pools{{.ns = "team", .name = "pool"}};
    for (const std::string& pod : pods) {
      const net::Origin origin{.address = {pod, 1}};
      pools.front().members.push_back({std::make_shared<routing::Endpoint>("team/" + pod, origin),
                                       std::make_shared<const std::vector<engine::Model>>(listed)});
    }
    const kube::Labels labels;
    book.apply_to(pools, std::array{std::vector(pods.size(), &labels)});
    return build_table(pools, {});
  }

  void offer(AdapterOffer made) { book.set("team", {std::move(made), kube::LabelSelector()}); }

  Loop loop;
  AdapterBook book;
};

TEST_F(AdapterRoutes, HaveOnlyTheListedHoldersAtBothDoors) {
  offer({.name = "sql", .loaded_as = "sql_0123456789", .holders = {"team/b"}});
  const routing::RouteTable routes = table();
  EXPECT_FALSE(routes.by_name.contains("team::sql_0123456789"));
  const routing::PoolRoutes& pool = routes.pools.at("team/pool");
  const routing::Prompt prompt;
  routing::Balancer balancer;
  for (const auto& route :
       {routes.by_name.at("team::sql"), pool.route_for("sql"), pool.route_for("sql", false)}) {
    ASSERT_EQ(route->endpoints.size(), 1);
    const auto picked = balancer.pick(*route, {.prompt = &prompt, .model = "sql"}).value();
    EXPECT_EQ(picked.endpoint()->name(), "team/b");
    EXPECT_EQ(picked.directions().model, "sql_0123456789");
  }
}

TEST_F(AdapterRoutes, OutliveThePodsButNotTheAdapter) {
  offer({.name = "sql", .loaded_as = "sql"});
  EXPECT_FALSE(table({}).by_name.contains("team::sql"));
  EXPECT_TRUE(table().by_name.at("team::sql")->endpoints.empty());
  EXPECT_TRUE(table({}).by_name.at("team::sql")->endpoints_coming);
  offer({.name = "sql", .loaded_as = "sql", .withdrawn = true});
  EXPECT_FALSE(table().by_name.contains("team::sql"));
}

TEST_F(AdapterRoutes, NeverDisplaceABaseModel) {
  offer({.name = "base", .loaded_as = "base"});
  const routing::RouteTable routes = table();
  EXPECT_EQ(routes.by_name.at("team::base")->adapter, nullptr);
  EXPECT_EQ(routes.by_name.at("team::base")->endpoints.size(), 2);
}

TEST(AdapterDrains, AreNotLiftedBeforeTheTableKnowsWhy) {
  const Loop loop;
  routing::Balancer balancer;
  std::shared_ptr<const routing::RouteTable> latest;
  Directory directory(balancer, {}, [&](const auto& table) { latest = table; });
  Pool pool{.ns = "team", .name = "pool"};
  pool.members.push_back({.id = "a", .name = "team/a", .facts = {.drained_models = {"sql"}}});
  directory.set_pool(pool);
  directory.open();
  directory.set_adapter("team", {{.name = "sql", .loaded_as = "sql_new"}, kube::LabelSelector()});

  pool.members.front().facts.drained_models.clear();
  directory.set_pool(pool);
  ASSERT_NE(latest, nullptr);
  EXPECT_EQ(latest->by_name.at("team::sql")->adapter->loaded_as, "sql_new");
}

TEST(AdapterPicks, AvoidAnEngineWhoseSlotsAllRunOthers) {
  const Loop loop;
  routing::TestRouter router(2);
  router.route.model = {.id = "sql", .parent = "base"};
  const auto report = [&](std::size_t port, std::uint32_t running, const char* adapter) {
    const auto adapters =
        std::make_shared<const engine::Adapters>(1, std::vector<std::string>{adapter}, 1);
    router.balancer.report(router.at(port), engine::Load{.running = running, .adapters = adapters},
                           0);
  };
  report(0, 1, "other");
  report(1, 9, "sql");
  const routing::Prompt prompt;
  EXPECT_EQ(router.port_of(router.pick({.prompt = &prompt, .model = "sql"})), 1);
  router.route.model.parent.clear();
  EXPECT_EQ(router.port_of(router.pick({.prompt = &prompt, .model = "sql"})), 0);
}

}  // namespace
}  // namespace drover::discovery
