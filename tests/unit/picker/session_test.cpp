#include "picker/session.h"

#include <list>

#include "picker/pool_choice.h"
#include "tests/support/check.h"

namespace drover::picker {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr std::string_view chat = R"({"model":"chat","prompt":"hello"})";

std::string encode(Part part, std::string_view content, bool end = false) {
  std::string bytes;
  net::ProtoWriter out(bytes);
  out.message(std::to_underlying(part) + 1, [&] {
    out.bytes(1, content);
    out.integer(part == Part::request_body || part == Part::response_body ? 2 : 3, end);
  });
  return bytes;
}

std::string header_map(const std::vector<net::Header>& headers) {
  std::string bytes;
  net::ProtoWriter out(bytes);
  for (const net::Header& header : headers) {
    out.message(1, [&] {
      out.bytes(1, header.name);
      out.bytes(2, header.value);  // The older field, which some gateways still fill.
    });
  }
  return bytes;
}

std::string mode_field(int request, int response) {
  std::string bytes;
  net::ProtoWriter out(bytes);
  out.message(11, [&] {
    out.integer(1, request);
    out.integer(2, response);
  });
  return bytes;
}

void add_pool(routing::RouteTable& table, const std::string& key, routing::PoolTraits traits,
              std::vector<std::shared_ptr<routing::Endpoint>> endpoints = {}) {
  table.pools[key].any = std::make_shared<const routing::Route>(
      routing::Route{.full_name = key,
                     .traits = std::make_shared<const routing::PoolTraits>(std::move(traits)),
                     .endpoints = std::move(endpoints)});
}

// One worker with one pool of one endpoint.
struct Bench {
  explicit Bench(routing::PoolTraits traits = {}, routing::FlowOptions flow = {})
      : balancer(std::move(flow)) {
    routing::RouteTable table;
    add_pool(table, "ns/pool", std::move(traits), {endpoint});
    worker.replace(std::make_shared<const routing::RouteTable>(std::move(table)));
  }

  Loop loop{Loop::Time::simulated};
  std::shared_ptr<routing::Endpoint> endpoint =
      std::make_shared<routing::Endpoint>("ns/pod", net::Origin{.address = {"::1", 8000}});
  routing::Balancer balancer;
  Shared shared{{}, &balancer};
  Worker worker{shared};
  Event wake;
  net::GrpcCall::Link link{.wake = &wake};
};

struct Client {
  explicit Client(Bench& bench, const std::string& pool = "ns/pool") : call(bench.link) {
    auto made = std::make_unique<Session>(bench.worker, call, pool);
    session = made.get();
    call.start(std::move(made));
  }

  // All that it has been sent so far.
  std::string request(const std::vector<net::Header>& headers = {}) const {
    session->on_message(encode(Part::request_headers, header_map(headers)));
    session->on_message(encode(Part::request_body, chat, true));
    return std::string(call.unsent());
  }

  net::GrpcCall call;
  Session* session;
};

TEST(Session, AnOlderPoolGetsTargetPodAndAddressesAreBracketed) {
  Bench bench({.target_pod_header = true});
  EXPECT_THAT(Client(bench).request(), HasSubstr("target-pod\x1a\x0a[::1]:8000"));
}

TEST(Session, ARuleComesBeforeTheRewriteHeaderAndIsCounted) {
  Bench bench({.rules = {.rewrites = {{"canary", {"chat"}, {{"chat-v2"}}}}}});
  EXPECT_THAT(Client(bench).request({{"x-llm-d-model-name-rewrite", "mine"}}),
              HasSubstr(R"({"model":"chat-v2","prompt":"hello"})"));
  const RequestSeries& series = *bench.shared.stats.all_series().at(0);
  EXPECT_EQ(series.labels.rewrite, "canary");
  EXPECT_EQ(series.rewrites.value(), 1);
}

TEST(Session, AnUnknownPoolIsNamed) {
  Bench bench;
  EXPECT_THAT(Client(bench, "ns/other").request(),
              HasSubstr(R"(ServiceUnavailable - the pool "ns/other" does not exist)"));
}

routing::FlowOptions one_at_a_time(bool queueing) {
  return {.queueing = queueing,
          .detector = {.kind = routing::Detector::Kind::requests, .max_requests = 1},
          .eviction = queueing};
}

const routing::PoolTraits with_batch{.rules = {.objectives = {{"batch", -1}}}};
const std::vector<net::Header> batch{{"x-gateway-inference-objective", "batch"}};

TEST(Session, OnlyANegativePriorityIsShed) {
  Bench bench(with_batch, one_at_a_time(false));
  Client running(bench);
  running.request();
  EXPECT_THAT(Client(bench).request(batch), HasSubstr("ResourceExhausted"));
  EXPECT_THAT(Client(bench).request(), HasSubstr(destination_header));
}

TEST(Session, AnEvictedRequestIsRefusedAndMakesWay) {
  Bench bench(with_batch, one_at_a_time(true));
  std::optional<Client> victim(std::in_place, bench);
  EXPECT_THAT(victim->request(batch), Not(HasSubstr("evicted")));
  Client urgent(bench);
  EXPECT_EQ(urgent.request(), "");
  ASSERT_TRUE(eventually([&] { return victim->call.status().has_value(); }));
  EXPECT_THAT(victim->call.unsent(), HasSubstr("dropped-reason\x1a\x07"
                                               "evicted"));
  victim.reset();
  EXPECT_TRUE(eventually([&] { return urgent.call.unsent().contains(destination_header); }));
}

std::string any_message() {
  const auto part = static_cast<Part>(*rc::gen::inRange(1, 7));
  const bool is_body = part == Part::request_body || part == Part::response_body;
  return encode(part, is_body ? std::string(chat) : header_map(batch), *rc::gen::arbitrary<bool>());
}

// Exchanges that mostly follow the protocol, overlap in the queue, and break off anywhere.
RC_GTEST_PROP(Session, NoMessagesLeakACount, ()) {
  routing::PoolTraits traits = with_batch;
  traits.rules.rewrites = {{"all", {}, {{"other"}}}};
  Bench bench(traits, one_at_a_time(*rc::gen::arbitrary<bool>()));
  {
    std::list<Client> clients;
    for (int count = 0; count < 4; ++count) {
      std::vector script{encode(Part::request_headers,
                                header_map(count % 2 ? batch : std::vector<net::Header>())) +
                             mode_field(*rc::gen::inRange(0, 5), *rc::gen::inRange(0, 5)),
                         encode(Part::request_body, chat, true), encode(Part::response_headers, ""),
                         encode(Part::response_body, chat.substr(0, 12)),
                         encode(Part::response_trailers, "")};
      std::string& odd = script.at(*rc::gen::inRange(0, 5));
      if (*rc::gen::arbitrary<bool>()) odd = any_message();
      if (*rc::gen::arbitrary<bool>())
        odd.at(*rc::gen::inRange<std::size_t>(0, odd.size())) = *rc::gen::arbitrary<char>();
      script.resize(*rc::gen::resize(100, rc::gen::inRange(0, 6)));
      Client& client = clients.emplace_back(bench);
      for (const std::string& message : script) {
        if (!client.call.status()) client.session->on_message(message);
      }
      if (*rc::gen::arbitrary<bool>()) clients.pop_front();
      block_on(sleep_for(1ms));
    }
  }
  RC_ASSERT(bench.endpoint->in_flight() == 0U && !bench.balancer.has_waiting());
  RC_ASSERT(bench.shared.options.budget->used() == 0U);
  for (const RequestSeries* series : bench.shared.stats.all_series())
    RC_ASSERT(series->running.value() == 0 && series->queued.value() == 0);
}

TEST(PoolChoice, GoesByMetadataThenServiceThenTheOnlyPool) {
  routing::RouteTable table;
  const auto chosen = [&](std::string_view named, std::string_view authority) {
    const auto pool = choose_pool(table, named, authority);
    return pool ? *pool : std::to_string(pool.error().status);
  };
  EXPECT_EQ(chosen("", "epp.a"), "503");
  add_pool(table, "a/one", {.picker_service = "epp"});
  EXPECT_EQ(chosen("", "anything"), "a/one");
  EXPECT_EQ(chosen("", "10.0.0.1:9002"), "a/one");
  EXPECT_EQ(chosen("", "epp.ab.svc:9002"), "500") << "that namespace's pool may just have gone";
  add_pool(table, "ab/two", {.picker_service = "epp"});
  add_pool(table, "ab/three", {.picker_service = "shared"});
  add_pool(table, "ab/four", {.picker_service = "shared"});
  EXPECT_EQ(chosen("ab/four", "epp.a"), "ab/four");
  EXPECT_EQ(chosen("", "outbound|9002||epp.a.svc.cluster.local"), "a/one");
  EXPECT_EQ(chosen("", "epp.ab:9002"), "ab/two");
  EXPECT_EQ(chosen("", "epp.ab.svc:9002"), "ab/two");
  for (const std::string_view unclear : {"", "epp", "shared.ab", "10.0.0.1:9002", "[::1]:9002"})
    EXPECT_EQ(chosen("", unclear), "500") << unclear;
}

TEST(Stats, CombinationsOfLabelsAreCappedToo) {
  Stats stats;
  for (int model = 0; model < 100; ++model) {
    for (int tenant = 0; tenant < 100; ++tenant)
      stats.series({.model = std::to_string(model), .tenant = std::to_string(tenant)});
  }
  EXPECT_EQ(stats.all_series().size(), Stats::most_series + 1);
  EXPECT_EQ(stats.series({.model = "0", .tenant = "0"}).labels.tenant, "0");
  EXPECT_EQ(stats.series({.model = "99", .tenant = "99"}).labels.tenant, "other");
}

}  // namespace
}  // namespace drover::picker
