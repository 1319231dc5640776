#include "discovery/claim_store.h"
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
