#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "net/connection.h"

namespace drover::net {

struct Response {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
  Headers headers;
};

struct ServerTimeouts {
  Duration idle = 10min + 20s;  // Between requests. Longer than cloud load balancers wait.
  Duration read = 10s;   // For the TLS handshake, for the headers, and for a pause in a body.
  Duration write = 60s;  // For a client that takes nothing.
};

// One request and its response, as a server's handler sees them. A handler that returns without
// finishing the response has the connection closed, which shows the client that it was cut short.
class Exchange {
 public:
  Exchange(HttpConnection& connection, const ServerTimeouts& timeouts, const bool& last_request)
      : connection_(&connection), timeouts_(&timeouts), last_request_(&last_request) {}

  const Head& request() const { return connection_->head(); }
  HostPort peer() const { return SocketAddress::peer_of(connection_->stream().fd()).host_port(); }

  // Answers `Expect: 100-continue` first. Errors are those of HttpConnection::read_body.
  Task<Result<>> read_body(Body& body, std::size_t limit);

  // Sends a whole response.
  Task<Result<>> respond(const Response& response);

  // Or a response in pieces: `begin` takes lines made by `append_header`, and adds the framing. The
  // head goes out with the first `write`, which may be empty. Without a length, the body is
  // chunked.
  void begin(int status, std::string_view header_lines,
             std::optional<std::uint64_t> length = std::nullopt);
  Task<Result<>> write(std::string_view piece) { return send(piece, false); }
  Task<Result<>> finish(std::string_view last_piece = {}) { return send(last_piece, true); }

  // The same in two steps, of which the second is rarely needed: `offer` never waits, and if it
  // gives false the client is behind, and `flush` must be awaited before anything else is written.
  Result<bool> offer(std::string_view piece, bool last);
  Task<Result<>> flush();

  // Makes closing the connection reset it, as the crash of a process can.
  void reset_on_close();

  bool finished() const { return ended_ && unsent_.empty(); }
  bool keeps_alive() const { return finished() && keep_alive_; }

 private:
  Task<Result<>> send(std::string_view piece, bool last);

  HttpConnection* connection_;
  const ServerTimeouts* timeouts_;
  const bool* last_request_;
  std::string unsent_;
  bool chunked_ = false;
  bool headers_only_ = false;
  bool keep_alive_ = false;
  bool ended_ = false;
};

}  // namespace drover::net
