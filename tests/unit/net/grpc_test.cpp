#include "net/grpc_connection.h"
#include "tests/support/check.h"

namespace drover::net {
namespace {

enum FrameType : std::uint8_t {
  data = 0,
  headers = 1,
  rst_stream = 3,
  settings = 4,
  ping = 6,
  goaway = 7
};
constexpr std::uint8_t end_stream = 1;
constexpr std::uint8_t end_headers = 4;

std::string big_endian(std::size_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8U * bytes));
  return text;
}

std::string frame(std::uint8_t type, std::uint8_t flags, int stream, std::string_view payload) {
  return big_endian(payload.size(), 3) + big_endian(type, 1) + big_endian(flags, 1) +
         big_endian(stream, 4) + std::string(payload);
}

std::string greeting() { return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(settings, 0, 0, ""); }

// POST, /, and application/grpc, in HPACK.
std::string opening(int stream) {
  return frame(headers, end_headers, stream,
               "\x83\x84\x0f\x10\x10"
               "application/grpc");
}

std::string message(std::string_view bytes) { return big_endian(bytes.size(), 5).append(bytes); }

// A connection whose every call records its messages and echoes them.
struct Server {
  struct Echo final : GrpcHandler {
    Echo(Server& owner, GrpcCall& own) : server(&owner), call(&own) { ++server->live; }
    ~Echo() override { --server->live; }

    void on_message(std::string_view bytes) override {
      server->received.emplace_back(bytes);
      call->send([&](ProtoWriter& out) { out.raw(bytes); });
    }
    void on_half_close() override { call->finish(GrpcCode::ok); }

    Server* server;
    GrpcCall* call;
  };

  // False once the connection has failed.
  bool feed(std::string_view bytes, std::size_t step = std::string::npos) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(step, bytes.size()))) {
      if (!connection->receive(bytes.substr(0, step))) return false;
      connection->produce();
    }
    return true;
  }

  // The payloads of the frames of one type that were sent on a stream.
  std::vector<std::string> frames(FrameType type, int stream) const {
    std::vector<std::string> found;
    for (std::string_view rest = sent; !rest.empty();) {
      const auto byte = [&](int at) { return std::size_t{static_cast<std::uint8_t>(rest.at(at))}; };
      const std::size_t size = (byte(0) << 16U) | (byte(1) << 8U) | byte(2);
      if (byte(3) == type && rest.substr(5, 4) == big_endian(stream, 4))
        found.emplace_back(rest.substr(9, size));
      rest = rest.substr(9 + size);
    }
    return found;
  }

  std::string data_on(int stream) const {
    return std::ranges::fold_left(frames(data, stream), std::string(), std::plus());
  }

  Loop loop{Loop::Time::simulated};
  Event wake;
  BodyBudget budget{1U << 20U};
  int live = 0;
  std::vector<std::string> received;
  std::string sent;
  std::size_t room = std::string::npos;  // What the socket takes before it is full.
  Outbox outbox{[this](std::span<std::string_view>& parts) {
    for (std::string_view& part : parts) {
      const std::size_t taken = std::min(room, part.size());
      sent += part.substr(0, taken);
      part.remove_prefix(taken);
      room -= taken;
    }
  }};
  GrpcService service = [this](const GrpcHead&, GrpcCall& call) {
    return std::make_unique<Echo>(*this, call);
  };
  std::optional<GrpcConnection> connection{
      std::in_place, service, GrpcLimits{.max_receive = 30000, .max_streams = 4, .budget = &budget},
      outbox, wake};
};

RC_GTEST_PROP(Grpc, GivesTheSameMessagesHoweverFramesAndReadsAreCut,
              (const std::vector<std::string>& messages)) {
  std::string body;
  for (const std::string& each : messages) body += message(each);
  std::string wire = greeting() + opening(1);
  for (std::size_t at = 0; at < body.size();) {
    const auto size = *rc::gen::inRange<std::size_t>(1, 200);
    wire += frame(data, 0, 1, std::string_view(body).substr(at, size));
    at += size;
  }
  wire += frame(data, end_stream, 1, "");

  Server server;
  RC_ASSERT(server.feed(wire, *rc::gen::inRange<std::size_t>(1, 500)));
  RC_ASSERT(server.received == messages);
  RC_ASSERT(server.data_on(1) == body);
  RC_ASSERT(server.live == 0 && server.connection->calls() == 0U && server.budget.used() == 0U);
}

RC_GTEST_PROP(Grpc, LosesNoByteToASocketThatIsOftenFull, ()) {
  Server server;
  std::array<std::string, 2> bodies;
  RC_ASSERT(server.feed(greeting() + opening(1) + opening(3)));
  for (int i = 0; i < 4; ++i) {
    const std::string next = message(std::string(*rc::gen::element(10, 9000, 16000), "abcd"[i]));
    bodies.at(i % 2) += next;
    server.room = *rc::gen::element(0, 5, 100, 12000, 50000);
    RC_ASSERT(server.feed(frame(data, i >= 2, 1 + (i % 2 * 2), next)));
  }
  server.room = std::string::npos;
  server.connection->produce();
  RC_ASSERT(server.data_on(1) == bodies[0] && server.data_on(3) == bodies[1]);
  RC_ASSERT(server.connection->calls() == 0U && server.budget.used() == 0U);
}

RC_GTEST_PROP(Grpc, NoiseInOneStreamLeavesTheOthersAlone, ()) {
  const auto noise = *rc::gen::container<std::string>(rc::gen::element<char>(0, 0, 0, 1, 3, -1));
  Server server;
  RC_ASSERT(server.feed(greeting() + opening(1) + opening(3) + frame(data, end_stream, 3, noise) +
                        frame(data, 0, 1, message("still here"))));
  RC_ASSERT(server.frames(data, 1) == std::vector{message("still here")});
  RC_ASSERT(server.live == 1 && server.connection->calls() == 1U && server.budget.used() == 0U);
}

RC_GTEST_PROP(Grpc, NoFramesLeakAHandlerOrItsBudget, ()) {
  std::string wire = greeting();
  for (int next = 1, count = *rc::gen::inRange(0, 60); count > 0; --count) {
    const int stream = next - (2 * *rc::gen::inRange(1, 4));
    const std::string bytes = *rc::gen::arbitrary<std::string>();
    const int choice = *rc::gen::inRange(0, 40);
    if (choice < 8 || stream < 1) {
      wire += opening(std::exchange(next, next + 2));
    } else if (choice < 32) {
      wire += frame(data, choice % 8 == 0, stream, message(bytes).substr(0, choice * 3));
    } else if (choice < 38) {
      wire += frame(rst_stream, 0, stream, big_endian(8, 4));
    } else {
      wire += frame(*rc::gen::inRange(0, 12), *rc::gen::arbitrary<std::uint8_t>(), stream, bytes);
    }
  }
  if (*rc::gen::arbitrary<bool>())
    wire[*rc::gen::inRange<std::size_t>(0, wire.size())] = *rc::gen::arbitrary<char>();

  Server server;
  server.feed(wire, *rc::gen::inRange<std::size_t>(1, 300));
  RC_ASSERT(server.live <= 4);
  server.connection.reset();
  RC_ASSERT(server.live == 0 && server.budget.used() == 0U);
}

TEST(Grpc, RefusesAStreamBeyondItsLimit) {
  Server server;
  ASSERT_TRUE(
      server.feed(greeting() + opening(1) + opening(3) + opening(5) + opening(7) + opening(9)));
  EXPECT_EQ(server.live, 4);
  EXPECT_THAT(server.frames(rst_stream, 9), testing::ElementsAre(big_endian(7, 4)));
}

TEST(Grpc, ServesStreamsThatCrossAGoawayAndNoLaterOnes) {
  Server server;
  ASSERT_TRUE(server.feed(greeting()));
  server.connection->go_away();
  ASSERT_TRUE(server.feed(opening(1)));
  ASSERT_TRUE(server.feed(frame(ping, 1, 0, big_endian(0, 8))));
  ASSERT_TRUE(server.feed(opening(3)));
  EXPECT_EQ(server.live, 1);
  EXPECT_EQ(server.frames(goaway, 0).back(), big_endian(1, 4) + big_endian(0, 4));
  EXPECT_FALSE(server.connection->is_over());
  ASSERT_TRUE(server.feed(frame(data, end_stream, 1, "")));
  EXPECT_TRUE(server.connection->is_over());
}

TEST(Grpc, EndsACallOnlyAfterItHasBeenSilentForItsPatience) {
  Server server;
  ASSERT_TRUE(server.feed(greeting() + opening(1) + opening(3)));
  block_on(sleep_for(59s));
  ASSERT_TRUE(server.feed(frame(data, 0, 3, message("alive"))));
  block_on(sleep_for(1s));
  server.connection->end_abandoned_calls();
  server.connection->produce();
  EXPECT_EQ(server.live, 1);
  EXPECT_EQ(server.frames(rst_stream, 1).size(), 1U);
}

}  // namespace
}  // namespace drover::net
