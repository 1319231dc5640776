#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/loop.h"
#include "net/body.h"
#include "net/head.h"
#include "net/protobuf.h"

namespace drover::net {

enum class GrpcCode : std::uint8_t {
  ok = 0,
  cancelled = 1,
  invalid_argument = 3,
  deadline_exceeded = 4,
  resource_exhausted = 8,
  unimplemented = 12,
  internal = 13,
};

struct GrpcStatus {
  GrpcCode code = GrpcCode::ok;
  std::string message;
};

struct GrpcLimits {
  std::size_t max_receive = 4U << 20U;  // Of one message.
  std::size_t max_send = (std::size_t{1} << 31U) - 1;
  std::uint32_t max_streams = 10'000;  // On one connection.
  Duration patience = 60s;             // For a silent stream, until its handler says otherwise.
  BodyBudget* budget = nullptr;        // For messages that are partly received, or wait to be sent.
};

// A service's side of one call. It is called back rather than resumed, so that a message costs no
// coroutine and no turn of the loop. It is destroyed when the call ends in any way, and never from
// within one of its own methods.
class GrpcHandler {
 public:
  GrpcHandler() = default;
  GrpcHandler(const GrpcHandler&) = delete;
  GrpcHandler& operator=(const GrpcHandler&) = delete;
  virtual ~GrpcHandler() = default;

  virtual void on_message(std::string_view message) = 0;  // The view ends with the call.
  virtual void on_half_close() = 0;                       // The client will send no more.
};

// One stream's messages in both directions. It knows nothing of HTTP/2.
class GrpcCall : public IntrusiveHook {
 public:
  // What the calls of one connection share.
  struct Link {
    GrpcLimits limits;
    Event* wake = nullptr;            // Notified when a call has something to send.
    IntrusiveList<GrpcCall> touched;  // Those that the connection must look at.
  };

  explicit GrpcCall(Link& link)
      : link_(&link), partial_(link.limits.budget), patience_(link.limits.patience) {}
  GrpcCall(const GrpcCall&) = delete;
  GrpcCall& operator=(const GrpcCall&) = delete;
  ~GrpcCall();

  // Queues the message that `write(ProtoWriter&)` makes. It never waits: while much is queued, the
  // client is given no more room to send.
  template <class Write>
  void send(const Write& write) {
    if (status_) return;
    const std::size_t start = output_.size();
    output_.append(prefix_size, '\0');
    ProtoWriter writer(output_);
    write(writer);
    seal(start);
  }
  void reserve(std::size_t bytes) { output_.reserve(output_.size() + bytes); }  // For more sends.
  std::size_t max_send() const { return link_->limits.max_send; }

  // During `on_message`, it holds that message if it came in pieces, and is empty otherwise. The
  // handler may swap it for an empty one of the same budget, and so keep the message without a
  // copy.
  Body& assembled() { return partial_; }

  // Ends the call after what is queued. Only the first status counts.
  void finish(GrpcCode code, std::string message = {});
  const std::optional<GrpcStatus>& status() const { return status_; }

  // How long the stream may go without a byte in either direction.
  void set_patience(Duration patience) {
    patience_ = patience;
    active_at_ = now();
  }

  // The rest is for the connection.
  void start(std::unique_ptr<GrpcHandler> handler) { handler_ = std::move(handler); }
  void drop_handler() { handler_.reset(); }
  void receive(std::string_view bytes);
  void half_close();
  std::string_view unsent() const { return std::string_view(output_).substr(sent_); }
  void mark_sent(std::size_t count);
  bool hold_unsent();  // Counts it against the budget. False if that is spent.
  bool is_abandoned() const { return now() - active_at_ >= patience_; }
  Duration patience() const { return patience_; }
  void touch();

 private:
  static constexpr std::size_t prefix_size = 5;  // A flag for compression, and the length.

  std::optional<std::size_t> size_after(std::string_view prefix);
  void gather(std::string_view& bytes);
  void seal(std::size_t start);

  Link* link_;
  Body partial_;  // A message that is cut in pieces, with its prefix.
  std::size_t expected_ = prefix_size;
  std::string output_;
  std::size_t sent_ = 0;
  std::size_t held_ = 0;
  std::optional<GrpcStatus> status_;
  Duration patience_;
  Instant active_at_ = now();
  std::unique_ptr<GrpcHandler> handler_;
};

// What a call begins with. The views last only while the service is asked for a handler.
struct GrpcHead {
  std::span<const Header> headers;  // With `:path` and `:authority`.

  std::string_view get(std::string_view name) const;
};

// Null for a method that it lacks.
using GrpcService = std::function<std::unique_ptr<GrpcHandler>(const GrpcHead&, GrpcCall&)>;

}  // namespace drover::net
