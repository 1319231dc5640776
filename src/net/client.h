#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/async.h"
#include "net/dial.h"

namespace drover::net {

struct Request {
  std::string method = "GET";
  std::string target = "/";  // Path and query, encoded.
  Headers headers;           // Host and Content-Length are added.
  std::string body;
};

// A response that was read whole.
struct Fetched {
  Head head;
  std::string body;
};

struct ClientOptions {
  Duration connect_timeout = 10s;
  // Shorter than the 5 s after which uvicorn and llama.cpp close, so that we close first.
  Duration idle_timeout = 4s;
  std::size_t max_idle = 8;
};

class IdleConnections;

// A response whose head has arrived. Destroying it keeps the connection if the body was read to its
// end, and otherwise closes it, which is how a server learns to stop.
class Reply {
 public:
  Reply(std::unique_ptr<HttpConnection> connection, std::shared_ptr<IdleConnections> home)
      : connection_(std::move(connection)), home_(std::move(home)) {}
  Reply(Reply&&) = default;
  Reply& operator=(Reply&&) = default;
  ~Reply();

  const Head& head() const { return connection_->head(); }
  bool done() const { return connection_->body_done(); }

  // What has arrived, valid until the next call; empty only at the end. `deadline` may be `never`.
  Task<Result<std::string_view>> read_piece(Instant deadline) {
    connection_->stream().set_read_deadline(deadline);
    return connection_->read_piece();
  }

  // The same in two steps; see HttpConnection.
  [[nodiscard]] Stream::Input input(Instant deadline) {
    connection_->stream().set_read_deadline(deadline);
    return connection_->input();
  }
  Result<std::string_view> try_read_piece() { return connection_->try_read_piece(); }

  Task<Result<std::string>> read_all(std::size_t limit, Instant deadline);

 private:
  std::unique_ptr<HttpConnection> connection_;
  std::shared_ptr<IdleConnections> home_;  // Null if the connection must not be used again.
};

// HTTP/1.1 requests to one server from one loop, over kept-alive connections. Any number may run at
// once, each on a connection of its own. The client must outlive its tasks, but not its replies.
class HttpClient {
 public:
  explicit HttpClient(Origin origin, ClientOptions options = {});

  const Origin& origin() const { return origin_; }

  // The whole exchange, within `timeout`.
  Task<Result<Fetched>> fetch(const Request& request, Duration timeout,
                              std::size_t body_limit = 16U << 20U);

  // As far as the response's head.
  Task<Result<Reply>> open(const Request& request, Duration timeout);

  struct Sending {
    Instant deadline = never;  // For the response's head.
    // Whether to send again, on a new connection, if a kept one turns out to have been closed. The
    // server may have acted on the first copy. `fetch` and `open` do so for GET and HEAD alone.
    bool repeatable = false;
  };

  // A request that is already in wire form, in up to 4 parts.
  Task<Result<Reply>> send(std::span<const std::string_view> parts, Sending sending);

 private:
  Origin origin_;
  Duration connect_timeout_;
  std::shared_ptr<IdleConnections> idle_;
};

}  // namespace drover::net
