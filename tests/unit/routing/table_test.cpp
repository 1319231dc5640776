#include "routing/table.h"

#include "tests/support/check.h"

namespace drover::routing {
namespace {

// `age` is in seconds.
PoolView pool(std::string ns, std::string name, int age, const std::vector<std::string>& models) {
  std::vector<engine::Model> listed;
  listed.reserve(models.size());
  for (const std::string& id : models) listed.push_back({.id = id});
  PoolView view{.ns = std::move(ns), .name = std::move(name), .created = WallTime() - (age * 1s)};
  view.members.push_back({std::make_shared<Endpoint>(view.name, net::Origin()),
                          std::make_shared<const std::vector<engine::Model>>(listed)});
  return view;
}

const BareNamePolicy everyone{.everyone = true};

TEST(Names, WhoHoldsABareName) {
  struct Case {
    std::string_view name;
    std::vector<PoolView> pools;
    NameClaims before;
    NameClaims after;
    BareNamePolicy policy = everyone;
  };
  const NameClaims held_by_b{{"m", {"b", "p"}}};
  const Case cases[] = {
      {"the oldest pool gets a free name",
       {pool("a", "p", 1, {"m"}), pool("b", "p", 2, {"m"})},
       {},
       held_by_b},
      {"an older pool does not take it",
       {pool("a", "p", 9, {"m"}), pool("b", "p", 2, {"m"})},
       held_by_b,
       held_by_b},
      {"it stays while its holder serves nothing",
       {pool("a", "p", 9, {"m"}), pool("b", "p", 2, {})},
       held_by_b,
       held_by_b},
      {"it moves once its holder is gone",
       {pool("a", "p", 9, {"m"})},
       held_by_b,
       {{"m", {"a", "p"}}}},
      {"but stays in its namespace if it can",
       {pool("a", "p", 9, {"m"}), pool("b", "q", 1, {"m"})},
       held_by_b,
       {{"m", {"b", "q"}}}},
      {"only listed namespaces hold one",
       {pool("a", "p", 9, {"m", "n"}), pool("b", "p", 2, {"m"})},
       {{"m", {"a", "p"}}},
       held_by_b,
       {.namespaces = {"b"}}},
      {"nobody holds what looks like a full name", {pool("a", "p", 1, {"b::m"})}, {}, {}},
  };
  for (const Case& c : cases)
    EXPECT_EQ(settle_claims(c.pools, c.policy, c.before), c.after) << c.name;
}

TEST(Names, ANamespaceWithTooManyIdleClaimsLosesOnlyItsOwn) {
  NameClaims claims;
  for (std::size_t i = 0; i < 2 * most_idle_claims; ++i) claims[std::to_string(i)] = {"a", "p"};
  claims["served"] = {"a", "p"};
  claims["theirs"] = {"b", "p"};
  claims = settle_claims({pool("a", "p", 1, {"served"}), pool("b", "p", 9, {})}, everyone, claims);
  EXPECT_EQ(claims.size(), most_idle_claims + 2);
  EXPECT_EQ(claims["served"].ns, "a");
  EXPECT_EQ(claims["theirs"].ns, "b");
}

TEST(Table, MergesPoolsOnlyWithinANamespace) {
  std::vector pools{pool("a", "p", 3, {"m"}), pool("a", "q", 2, {"m"}),
                    pool("b", "p", 1, {"m", "a::m"})};
  pools[1].members.push_back(pools[0].members[0]);
  const RouteTable table = build_table(pools, settle_claims(pools, everyone, {}));
  EXPECT_EQ(table.by_name.at("m"), table.by_name.at("a::m"));
  EXPECT_EQ(table.by_name.at("a::m")->ns, "a");
  EXPECT_EQ(table.by_name.at("a::m")->endpoints.size(), 2U);
  EXPECT_EQ(table.by_name.at("b::m")->public_name(), "b::m");
  EXPECT_EQ(table.by_name.at("b::a::m")->model.id, "a::m");
  EXPECT_EQ(table.endpoints.size(), 3U);
}

TEST(Table, ADepartedModelWaitsOnlyForPodsThatAreStarting) {
  PoolView view{.ns = "a", .name = "p", .departed = {{.id = "m"}}};
  EXPECT_FALSE(build_table({view}, {}).by_name.at("a::m")->endpoints_coming);
  view.pods_starting = true;
  const RouteTable table = build_table({view}, {});
  EXPECT_TRUE(table.by_name.at("a::m")->endpoints_coming);
  EXPECT_TRUE(table.by_name.at("a::m")->endpoints.empty());
}

PoolView with_rules(PoolView view, PoolTraits traits) {
  view.traits = std::make_shared<const PoolTraits>(std::move(traits));
  return view;
}

TEST(Table, ARewritesNameIsAModelAndItsPoolsRulesOutrankAnOlderPools) {
  const Rewrite rewrite{.models = {"alias", "m"}, .targets = {{"v2"}}};
  const std::vector pools{pool("a", "old", 9, {"m"}),
                          with_rules(pool("a", "new", 1, {"v2"}), {.rules = {{rewrite}}})};
  const RouteTable table = build_table(pools, settle_claims(pools, everyone, {}));
  EXPECT_TRUE(table.by_name.at("alias")->is_alias);
  EXPECT_FALSE(table.by_name.at("m")->is_alias);
  EXPECT_NE(table.by_name.at("m")->traits->rules.rewrite_for("m"), nullptr);
}

TEST(Table, ThePickerKeepsToAPoolAndWithinItToThoseThatMayHaveTheModel) {
  PoolView mixed = pool("a", "p", 1, {"base", "adapter"});
  mixed.members.push_back(pool("a", "plain", 1, {"base"}).members.front());
  mixed.members.push_back({std::make_shared<Endpoint>("silent", net::Origin()), nullptr});
  const std::vector pools{mixed, with_rules(pool("a", "h2c", 1, {"base"}), {.h2c = true})};
  const RouteTable table = build_table(pools, {});
  const auto names = [&](std::string_view key, std::string_view model) {
    std::set<std::string> all;
    for (const auto& each : table.pools.find(key)->second.route_for(model)->endpoints)
      all.insert(each->name());
    return all;
  };
  EXPECT_THAT(names("a/p", "adapter"), testing::ElementsAre("p", "silent"));
  EXPECT_THAT(names("a/p", "unlisted"), testing::ElementsAre("p", "plain", "silent"));
  EXPECT_THAT(names("a/h2c", "base"), testing::ElementsAre("h2c"));
  EXPECT_EQ(table.by_name.at("a::base")->endpoints.size(), 2U) << "the gateway lacks h2c";
}

}  // namespace
}  // namespace drover::routing
