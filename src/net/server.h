#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "base/async.h"
#include "net/exchange.h"
#include "net/listener.h"

namespace drover::net {

// Runs once for each request. It is cancelled if the client leaves.
using Handler = std::function<Task<>(Exchange&)>;

struct ServerOptions {
  ServerTimeouts timeouts;
  // Asked for each new connection. Unset for plain HTTP.
  std::function<std::shared_ptr<const TlsContext>()> tls;
  // Words the answer to a request that could not be read. Plain text if unset.
  std::function<Response(int status, const Error& error)> refusal;
};

// An HTTP/1.1 server on the current loop. Destroying it closes every connection at once.
// It has as many connections as the open-file limit allows; more wait in the kernel's backlog.
class HttpServer {
 public:
  explicit HttpServer(Handler handler, ServerOptions options = {});

  void listen(Listener listener);

  // Serves a socket that was accepted elsewhere.
  void adopt(Fd socket);

  // From now on each response ends its connection, so that clients move elsewhere.
  void stop_keeping_alive() { closing_ = true; }

  // Closes the ports, and returns once every request has been answered.
  Task<> drain();

  std::size_t connections() const { return sessions_.size(); }

 private:
  struct Session : IntrusiveHook {
    explicit Session(Fd socket) : connection(std::move(socket)) {}

    HttpConnection connection;
    Instant idle_since;
  };

  Task<> serve(Fd socket);
  Task<> converse(Session& session);
  Task<> refuse(Session& session, const Error& error) const;

  Handler handler_;
  ServerOptions options_;
  bool closing_ = false;
  bool draining_ = false;
  IntrusiveList<Session> idle_;
  TaskGroup sessions_;
  TaskGroup acceptors_;
};

}  // namespace drover::net
