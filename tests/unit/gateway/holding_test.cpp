#include "gateway/gateway.h"
#include "tests/support/check.h"

namespace drover::gateway {
namespace {

Task<> answer_ok(net::Exchange& exchange) {
  net::Body body;
  must(co_await exchange.read_body(body, 4096));
  const net::Response response{.body = "{}"};
  co_await exchange.respond(response);
}

Task<> ask(net::HostPort gateway, int& status) {
  net::HttpClient client({.address = std::move(gateway)});
  const net::Request request{
      .method = "POST", .target = "/v1/completions", .body = R"({"model":"a::m","prompt":""})"};
  status = must(co_await client.fetch(request, 60s)).head.status;
}

std::shared_ptr<const routing::RouteTable> table_with(const std::vector<net::HostPort>& addresses) {
  routing::PoolView pool{.ns = "a", .name = "p", .departed = {{.id = "m"}}, .pods_starting = true};
  for (const net::HostPort& address : addresses) {
    pool.members.push_back(
        {std::make_shared<routing::Endpoint>("", net::Origin{.address = address}),
         std::make_shared<const std::vector<engine::Model>>(pool.departed)});
  }
  routing::RouteTable table = routing::build_table({pool}, {});
  table.complete = true;
  return std::make_shared<const routing::RouteTable>(std::move(table));
}

TEST(Holding, ARequestOutlivesAPodThatDiesBeforeWeHearOfIt) {
  const Loop loop;
  net::Listener front = must(net::Listener::open({"127.0.0.1", 0}));
  net::Listener successor = must(net::Listener::open({"127.0.0.1", 0}));
  const net::HostPort front_address = front.address();
  const net::HostPort successor_address = successor.address();
  net::HttpServer engine(answer_ok);
  engine.listen(std::move(successor));

  Metrics metrics;
  routing::Balancer balancer;
  Gateway gateway(std::move(front), {.hold_timeout = 1h, .replacement_timeout = 1h}, balancer,
                  metrics);
  gateway.set_keys(nullptr);
  // The port is ours on 127.0.0.1, so nothing answers on it at another address.
  const auto stale = table_with({{"127.0.0.2", successor_address.port}});
  gateway.set_table(stale);

  int status = 0;
  TaskGroup client;
  client.spawn(ask(front_address, status));
  ASSERT_TRUE(eventually([&] {
    return stale->endpoints.front()->ejected() && metrics.page().contains("drover_held_requests 1");
  }));
  gateway.set_table(table_with({}));
  gateway.set_table(table_with({successor_address}));
  block_on(client.join());
  EXPECT_EQ(status, 200);
}

}  // namespace
}  // namespace drover::gateway
