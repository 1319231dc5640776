#include "net/client.h"
#include "net/server.h"
#include "tests/support/check.h"

namespace drover::net {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

constexpr std::size_t body_limit = 4U << 20U;

// A server and its clients on one loop.
class Http : public testing::Test {
 protected:
  Http() {
    Listener listener = must(Listener::open({"127.0.0.1", 0}));
    origin.address = listener.address();
    server.listen(std::move(listener));
  }

  Task<> handle(Exchange& exchange) {
    peers.insert(exchange.peer().port);
    const std::unique_ptr<int, void (*)(int*)> guard(&++running, [](int* count) { --*count; });
    if (exchange.request().path() == "/wait") co_await release.wait();
    if (exchange.request().path() == "/drop" && std::exchange(drop_next, false)) co_return;
    Body body(&budget);
    const auto read = co_await exchange.read_body(body, body_limit);
    if (!read) {
      const Response refusal{.status = 400, .body = read.error().message};
      co_await exchange.respond(refusal);
      co_return;
    }
    exchange.begin(200, "");
    co_await exchange.write(body.text());
    if (exchange.request().path() != "/cut") co_await exchange.finish("!");
  }

  std::unique_ptr<HttpConnection> send_raw(std::string_view bytes) const {
    auto connection = must(block_on(dial(origin, 30s)));
    must(block_on(connection->stream().write(bytes, 30s)));
    return connection;
  }

  static std::string read_until_closed(HttpConnection& connection) {
    std::string text;
    std::array<char, 4096> block{};
    connection.stream().set_read_deadline(now() + 30s);
    while (true) {
      const auto count = block_on(connection.stream().read(block));
      if (!count) return count.error().cause == Cause::closed ? text : count.error().message;
      text.append(block.data(), *count);
    }
  }

  static Result<std::string> post(HttpClient& client, std::string body, std::string target = "/") {
    const Request request{.method = "POST", .target = std::move(target), .body = std::move(body)};
    return block_on(client.fetch(request, 30s)).transform([](const Fetched& got) {
      return got.body;
    });
  }

  Loop loop;
  BodyBudget budget{3U << 20U};
  Origin origin;
  std::set<std::uint16_t> peers;
  int running = 0;
  bool drop_next = true;
  Event release;
  HttpServer server{[this](Exchange& exchange) { return handle(exchange); },
                    {.timeouts = {.read = 2s}}};
};

TEST_F(Http, BodiesOfEverySizeShareOneConnection) {
  HttpClient client(origin);
  for (const std::size_t size : {0, 1, 2048, 2049, 32'700, 32'768, 100'000, 2'500'000}) {
    std::string body(size, 'x');
    for (std::size_t i = 0; i < size; ++i) body[i] = static_cast<char>(i * 31 % 251);
    EXPECT_TRUE(post(client, body) == body + "!") << size;
  }
  EXPECT_EQ(peers.size(), 1U);
  EXPECT_EQ(budget.used(), 0U);
}

TEST_F(Http, TheClientHearsWhyALargeBodyWasRefused) {
  HttpClient client(origin);
  EXPECT_EQ(post(client, std::string(body_limit + 1, 'x')), "the body exceeds 4194304 bytes");
  EXPECT_EQ(post(client, std::string(body_limit, 'x')), "too many large bodies are in memory");
  EXPECT_EQ(budget.used(), 0U);
}

TEST_F(Http, PipelinedRequestsAreAnsweredInOrder) {
  const auto connection = send_raw(
      "POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\na\r\n"
      "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\n1\r\nc\r\n0\r\n\r\n"
      "POST / HTTP/1.0\r\nContent-Length: 1\r\n\r\nd");
  const std::string chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
  EXPECT_EQ(read_until_closed(*connection), chunked + "1\r\na\r\n1\r\n!\r\n0\r\n\r\n" + chunked +
                                                "2\r\nbc\r\n1\r\n!\r\n0\r\n\r\n"
                                                "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nd!");
}

TEST_F(Http, AHeadRequestGetsNoBody) {
  EXPECT_THAT(read_until_closed(*send_raw("HEAD / HTTP/1.1\r\nConnection: close\r\n\r\n")),
              EndsWith("close\r\n\r\n"));
}

TEST_F(Http, UnreadableRequestsAreRefusedWithTheReason) {
  EXPECT_THAT(read_until_closed(*send_raw("\x16\x03\x01")), HasSubstr("TLS"));
  EXPECT_THAT(read_until_closed(*send_raw("GET / HTTP/1.1\nHost: a\n\n")),
              StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(read_until_closed(*send_raw("GET /" + std::string(40'000, 'a'))),
              StartsWith("HTTP/1.1 431"));
}

TEST_F(Http, AClientThatLeavesCancelsItsHandler) {
  auto connection = send_raw("GET /wait HTTP/1.1\r\n\r\n");
  ASSERT_TRUE(eventually([&] { return running == 1; }));
  connection.reset();
  EXPECT_TRUE(eventually([&] { return running == 0 && server.connections() == 0; }));
}

TEST_F(Http, AResponseCutShortIsAnError) {
  HttpClient client(origin);
  EXPECT_EQ(post(client, "part", "/cut").error().cause, Cause::closed);
}

TEST_F(Http, OnlyAGetIsRepeatedWhenAKeptConnectionCloses) {
  HttpClient client(origin);
  must(post(client, ""));
  EXPECT_TRUE(block_on(client.fetch({.target = "/drop"}, 30s)));
  drop_next = true;
  EXPECT_FALSE(post(client, "", "/drop"));
}

TEST_F(Http, IdleConnectionsAreClosed) {
  HttpClient client(origin, {.idle_timeout = 10ms});
  must(post(client, ""));
  EXPECT_TRUE(eventually([&] { return server.connections() == 0; }));
}

TEST_F(Http, DrainingFinishesRequestsAndClosesTheRest) {
  const auto idle = send_raw("");
  const auto busy = send_raw("GET /wait HTTP/1.1\r\n\r\n");
  ASSERT_TRUE(eventually([&] { return running == 1; }));
  TaskGroup draining;
  draining.spawn(server.drain());
  EXPECT_EQ(read_until_closed(*idle), "");
  HttpClient late(origin);
  EXPECT_EQ(post(late, "").error().cause, Cause::unreachable);
  EXPECT_FALSE(draining.empty());

  release.notify_all();
  EXPECT_THAT(read_until_closed(*busy),
              testing::AllOf(HasSubstr("Connection: close"), EndsWith("!\r\n0\r\n\r\n")));
  busy->stream().finish_writing();
  EXPECT_TRUE(eventually([&] { return draining.empty(); }));
}

TEST_F(Http, NamesAreResolved) {
  HttpClient client({.address = {"localhost", origin.address.port}});
  EXPECT_EQ(post(client, "a"), "a!");
}

}  // namespace
}  // namespace drover::net
