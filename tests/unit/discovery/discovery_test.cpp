#include "discovery/claim_store.h"
#include "discovery/cluster_pools.h"
#include "net/server.h"
#include "tests/support/check.h"

namespace drover::discovery {
namespace {

RC_GTEST_PROP(Claims, SurviveStorage, (const std::vector<std::string>& names)) {
  routing::NameClaims claims;
  for (const std::string& name : names) claims[valid_utf8(name)] = {"team", "pool.v2"};
  RC_ASSERT(parse_claims(format_claims(claims)) == claims);
}

TEST(Claims, ANamespaceWithTooManyToStoreCrowdsOutNoOther) {
  routing::NameClaims claims{{"zz", {"modest", "p"}}};
  for (int i = 0; i < 3000; ++i) claims[fmt::format("{:\"<100}", i)] = {"greedy", "p"};
  const std::string stored = format_claims(claims);
  EXPECT_LE(stored.size(), largest_stored_claims);
  EXPECT_GT(stored.size(), largest_stored_claims - 1000);
  EXPECT_TRUE(parse_claims(stored).contains("zz"));
}

TEST(Claims, ReadTheStoredFormAndSkipTheRest) {
  EXPECT_EQ(parse_claims(R"({"org/model":"team/pool","b":7,"c":"no-slash"})"),
            (routing::NameClaims{{"org/model", {"team", "pool"}}}));
  EXPECT_TRUE(parse_claims("{").empty());
}

api::Pod ready_pod() {
  return {.metadata = {.name = "p", .ns = "a", .uid = "u", .labels = {{"app", "x"}}},
          .status = {.phase = "Running",
                     .pod_ip = "fd00::1",
                     .conditions = {{.type = "Ready", .status = "True"}}}};
}

TEST(Membership, OfOnePod) {
  struct Case {
    std::string_view name;
    void (*change)(api::Pod&);
    std::vector<std::string> members;
    bool starting = false;
  };
  const Case cases[] = {
      {"each port is an endpoint", [](api::Pod&) {}, {"[fd00::1]:80", "[fd00::1]:81"}},
      {"the older annotation narrows them",
       [](api::Pod& pod) {
         pod.metadata.annotations["inference.networking.k8s.io/active-ports"] = "81, 99,x";
       },
       {"[fd00::1]:81"}},
      {"an empty list leaves none",
       [](api::Pod& pod) { pod.metadata.annotations["llm-d.ai/active-ports"] = ""; },
       {}},
      {"not ready", [](api::Pod& pod) { pod.status.conditions.clear(); }, {}, true},
      {"being deleted", [](api::Pod& pod) { pod.metadata.deletion_timestamp = WallTime(); }, {}},
      {"failed", [](api::Pod& pod) { pod.status = {.phase = "Failed"}; }, {}},
      {"a name is never looked up", [](api::Pod& pod) { pod.status.pod_ip = "localhost"; }, {}},
  };
  const api::InferencePool pool{
      .metadata = {.name = "pool", .ns = "a"},
      .spec = {.selector = {{{"app", "x"}}}, .target_ports = {{80}, {81}}}};
  for (const Case& c : cases) {
    api::Pod pod = ready_pod();
    c.change(pod);
    const Pool described = must(describe_pool(pool, {std::make_shared<const api::Pod>(pod)}));
    std::vector<std::string> members;
    members.reserve(described.members.size());
    for (const Pool::Member& member : described.members)
      members.push_back(member.origin.address.text());
    EXPECT_EQ(members, c.members) << c.name;
    EXPECT_EQ(described.pods_starting, c.starting) << c.name;
  }
}

// Lists one model, once it is allowed to.
class ListingEngine {
 public:
  explicit ListingEngine(std::string model, bool answers = true)
      : model_(std::move(model)), answers_(answers) {
    net::Listener listener = must(net::Listener::open({"127.0.0.1", 0}));
    member = {.id = listener.address().text(), .origin = {.address = listener.address()}};
    server_.listen(std::move(listener));
  }

  void allow() {
    answers_ = true;
    allowed_.notify_all();
  }

  Pool::Member member;

 private:
  Task<> answer(net::Exchange& exchange) {
    while (!answers_) co_await allowed_.wait();
    const net::Response page{.body = fmt::format(R"({{"data":[{{"id":"{}"}}]}})", model_)};
    co_await exchange.respond(page);
  }

  std::string model_;
  bool answers_;
  Event allowed_;
  net::HttpServer server_{[this](net::Exchange& exchange) { return answer(exchange); }};
};

class Tables : public testing::Test {
 protected:
  bool knows(std::string_view name) const { return table && table->by_name.contains(name); }

  Loop loop;
  routing::Balancer balancer;
  std::shared_ptr<const routing::RouteTable> table;
  Directory directory{
      balancer, {.bare_names = {.everyone = true}}, [this](auto made) { table = std::move(made); }};
};

TEST_F(Tables, AtStartUpTheOldestPoolGetsANameHoweverSlowItIs) {
  ListingEngine slow("m", false);
  const ListingEngine quick("m");
  directory.set_pool({.ns = "old", .name = "p", .members = {slow.member}});
  directory.set_pool(
      {.ns = "new", .name = "p", .created = WallTime(1h), .members = {quick.member}});
  directory.open();
  ASSERT_TRUE(eventually([&] { return knows("new::m"); }));
  EXPECT_FALSE(table->complete);
  slow.allow();
  ASSERT_TRUE(eventually([&] { return knows("m"); }));
  EXPECT_EQ(table->by_name.at("m")->ns, "old");

  directory.adopt_claims({{"m", {"new", "p"}}});
  EXPECT_EQ(table->by_name.at("m")->ns, "new") << "what another replica stored first outranks that";
}

TEST_F(Tables, AModelIsRememberedUntilItsPoolServesAnother) {
  const ListingEngine first("first");
  const ListingEngine second("second");
  directory.set_pool({.ns = "a", .name = "p", .members = {first.member}});
  directory.open();
  ASSERT_TRUE(eventually([&] { return knows("first"); }));
  directory.set_pool({.ns = "a", .name = "p", .members = {second.member}});
  ASSERT_TRUE(eventually([&] { return knows("second"); }));
  EXPECT_TRUE(table->by_name.at("first")->endpoints.empty());
  EXPECT_TRUE(eventually([&] { return !knows("first"); }));
}

}  // namespace
}  // namespace drover::discovery
