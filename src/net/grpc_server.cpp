#include "net/grpc_server.h"

#include <array>

#include "base/log.h"
#include "net/grpc_connection.h"
#include "net/stream.h"

namespace drover::net {
namespace {

constexpr Duration check_period = 1s;      // Of timeouts, while a connection has calls.
constexpr Duration go_away_patience = 1s;  // For the answer to the PING that follows GOAWAY.
constexpr Duration close_patience = 1s;    // For the client to read our last bytes and close.

// All that is read is used at once, so a thread's connections share one buffer.
std::span<char> read_buffer() {
  using Buffer = std::array<char, 256U << 10U>;
  static thread_local const auto buffer = std::make_unique_for_overwrite<Buffer>();
  return *buffer;
}

// Closing with input unread resets the connection, which can destroy what we sent last.
Task<> close_gently(Stream& stream) {
  stream.finish_writing();
  stream.set_read_deadline(now() + close_patience);
  while (!stream.read_timed_out()) {
    if (!co_await stream.read(read_buffer())) break;
    co_await Yield();
  }
}

}  // namespace

// Moves bytes between a socket and its connection: one read and one write in a turn of the loop,
// however many calls they serve.
class GrpcServer::Peer {
 public:
  Peer(GrpcServer& server, Stream& stream)
      : server_(&server),
        stream_(&stream),
        connection_(server.service_, server.options_.limits, outbox_, stream.changed()) {}

  Task<Result<>> run() {
    Enrolment enrolment;
    enrolment.wake = &stream_->changed();
    server_->enrolled_.push_back(enrolment);
    while (true) {
      Result<> turn = read();
      if (turn) turn = keep_time();
      if (!turn) co_return turn;
      connection_.produce();
      if (!written_ || connection_.is_over()) co_return written_;
      if (stream_->may_have_input()) {
        co_await Yield();
      } else {
        co_await stream_->changed().wait();
      }
    }
  }

 private:
  Result<> read() {
    const std::span<char> buffer = read_buffer();
    // TLS gives one record at a time.
    for (std::size_t total = 0; total < buffer.size() && stream_->may_have_input();) {
      const auto count = stream_->try_read(buffer);
      if (!count) return Failure(count.error());
      if (*count == 0) break;
      if (auto used = connection_.receive({buffer.data(), *count}); !used) return used;
      total += *count;
    }
    return {};
  }

  void write(std::span<std::string_view>& parts) {
    if (written_) written_ = stream_->write_some(parts);
  }

  Result<> keep_time() {
    const GrpcServerOptions& options = server_->options_;
    const bool draining = server_->draining_since_ != never;
    const bool busy = connection_.calls() > 0;
    if (draining) connection_.go_away();
    if (busy) busy_at_ = now();
    if (now() >= checked_at_ + check_period) {
      checked_at_ = now();
      if (!connection_.was_greeted() && (draining || now() >= busy_at_ + options.greeting_timeout))
        return fail(Cause::timeout, "the client did not begin HTTP/2");
      if (outbox_.blocked() && now() >= outbox_.stalled_since() + options.stall_timeout)
        return fail(Cause::timeout, "the client stopped reading");
      if (now() >= busy_at_ + options.idle_timeout ||
          (draining && now() >= server_->draining_since_ + go_away_patience)) {
        connection_.refuse_new_calls();
      }
      connection_.end_abandoned_calls();
      if (!busy) outbox_.shrink();
    }
    const bool quiet = connection_.was_greeted() && !draining && checked_at_ > busy_at_ &&
                       !outbox_.blocked() && now() < busy_at_ + options.idle_timeout;
    alarm_.set(quiet ? std::min(busy_at_ + options.idle_timeout, now() + options.stall_timeout)
                     : checked_at_ + check_period);
    return {};
  }

  GrpcServer* server_;
  Stream* stream_;
  Result<> written_;
  Outbox outbox_{std::bind_front(&Peer::write, this)};
  GrpcConnection connection_;
  Instant busy_at_ = now();
  Instant checked_at_ = now();
  Alarm alarm_{stream_->changed()};
};

GrpcServer::GrpcServer(GrpcService service, GrpcServerOptions options)
    : service_(std::move(service)), options_(std::move(options)) {}

void GrpcServer::listen(Listener listener) {
  acceptors_.spawn(Listener::accept_forever(std::move(listener),
                                            [this](Fd socket) { adopt(std::move(socket)); }));
}

void GrpcServer::adopt(Fd socket) { peers_.spawn(serve(std::move(socket))); }

Task<> GrpcServer::drain() {
  draining_since_ = now();
  acceptors_.cancel();
  for (const Enrolment& peer : enrolled_) peer.wake->notify_all();
  co_await peers_.join();
}

Task<> GrpcServer::serve(Fd socket) {
  Stream stream(std::move(socket));
  Stream::detect_vanishing(stream.fd());
  Result<> outcome;
  if (options_.tls) {
    const auto context = options_.tls();
    outcome = co_await stream.start_tls_server(*context, now() + options_.greeting_timeout);
  }
  if (outcome) {
    Peer peer(*this, stream);
    outcome = co_await peer.run();
  }
  if (outcome) {
    co_await close_gently(stream);
  } else if (const Error& error = outcome.error(); error.cause != Cause::closed) {
    log::info("gRPC connection ended", {{"error", error.message}});
  }
}

}  // namespace drover::net
