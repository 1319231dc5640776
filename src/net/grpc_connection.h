#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "net/grpc_call.h"
#include "net/outbox.h"

struct nghttp2_session;

namespace drover::net {

// The server's side of one HTTP/2 connection that carries gRPC. Bytes go in and bytes come out: it
// holds no socket. Destroying it cancels its calls.
class GrpcConnection {
 public:
  static constexpr std::size_t most_header_bytes = 16384;  // Of the gRPC call itself.
  static constexpr std::int32_t stream_window = 1 << 20;

  // `wake` is notified when there is something to produce.
  GrpcConnection(const GrpcService& service, const GrpcLimits& limits, Outbox& out, Event& wake);
  GrpcConnection(const GrpcConnection&) = delete;
  GrpcConnection& operator=(const GrpcConnection&) = delete;
  ~GrpcConnection();

  // An error ends the connection at once. Most faults give a GOAWAY or a reset instead.
  Result<> receive(std::string_view bytes);

  // Writes what should be sent, until the outbox is blocked.
  void produce();

  void end_abandoned_calls();

  // Tells the client to open no more streams. Those already on their way are served, unless they
  // come after `refuse_new_calls`, which follows by itself after one round trip.
  void go_away();
  void refuse_new_calls();

  std::size_t calls() const { return streams_.size(); }
  bool was_greeted() const { return greeted_; }
  bool is_over() const;

 private:
  // The client gets its window back in steps of this, and only while less than this waits for it.
  static constexpr std::size_t window_step = stream_window / 4;

  struct Callbacks;
  struct Http2Stream : GrpcCall {
    enum class Stage : std::uint8_t { unanswered, answering, ended };

    Http2Stream(Link& link, std::int32_t number) : GrpcCall(link), id(number) {}

    std::int32_t id;
    Stage stage = Stage::unanswered;
    std::string_view http_status = "200";
    std::size_t owed = 0;  // Bytes received for which the client has not got its window back.
  };

  nghttp2_session* new_session();
  Http2Stream* find(std::int32_t id) const;
  void add_header(std::string_view name, std::string_view value);
  void open(std::int32_t id);
  void submit(Http2Stream& stream);
  void submit_status(Http2Stream& stream);
  void settle(Http2Stream& stream);
  void reset(Http2Stream& stream, std::uint32_t code);
  void pump();

  const GrpcService* service_;
  Outbox* out_;
  GrpcCall::Link link_;
  std::unordered_map<std::int32_t, Http2Stream> streams_;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_;

  // One block of headers comes at a time. The text never grows past what is reserved.
  std::string header_text_;
  std::vector<Header> headers_;
  std::size_t header_bytes_ = 0;

  bool greeted_ = false;
  bool going_away_ = false;
  bool refusing_ = false;
  bool broken_ = false;
};

}  // namespace drover::net
