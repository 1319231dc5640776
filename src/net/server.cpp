#include "net/server.h"

namespace drover::net {
namespace {

// While draining, a connection used this recently stays open, because its next request may be on
// the way and closing would lose it.
constexpr Duration idle_while_draining = 1s;

// Closing with input unread resets the connection, which can destroy the answer before it is read.
constexpr Duration linger_limit = 5s;

int status_for(const Error& error) {
  if (error.cause == Cause::timeout) return 408;
  return error.cause == Cause::too_large ? 431 : 400;
}

Task<> linger(HttpConnection& connection) {
  connection.stream().finish_writing();
  connection.stream().set_read_deadline(now() + linger_limit);
  co_await connection.discard_input();
}

}  // namespace

HttpServer::HttpServer(Handler handler, ServerOptions options)
    : handler_(std::move(handler)), options_(std::move(options)) {}

void HttpServer::listen(Listener listener) {
  acceptors_.spawn(Listener::accept_forever(std::move(listener),
                                            [this](Fd socket) { adopt(std::move(socket)); }));
}

void HttpServer::adopt(Fd socket) { sessions_.spawn(serve(std::move(socket))); }

Task<> HttpServer::drain() {
  closing_ = draining_ = true;
  acceptors_.cancel();
  for (Session& session : idle_) {
    session.connection.stream().set_read_deadline(session.idle_since + idle_while_draining);
  }
  co_await sessions_.join();
}

Task<> HttpServer::serve(Fd socket) {
  Session session(std::move(socket));
  Stream& stream = session.connection.stream();
  if (options_.tls) {
    const auto context = options_.tls();
    if (!co_await stream.start_tls_server(*context, now() + options_.timeouts.read)) co_return;
  }
  co_await race(converse(session), stream.hung_up());
}

Task<> HttpServer::converse(Session& session) {
  HttpConnection& connection = session.connection;
  while (true) {
    session.idle_since = now();
    connection.stream().set_read_deadline(
        now() + (draining_ ? idle_while_draining : options_.timeouts.idle));
    idle_.push_back(session);
    const bool has_request = (co_await connection.wait_for_input()).has_value();
    session.unlink();
    if (!has_request) co_return;

    connection.stream().set_read_deadline(now() + options_.timeouts.read);
    if (const auto head = co_await connection.read_head(Head::Kind::request); !head) {
      co_await refuse(session, head.error());
      co_return;
    }
    connection.release_buffer();

    Exchange exchange(connection, options_.timeouts, closing_);
    co_await handler_(exchange);
    if (exchange.keeps_alive()) continue;
    const bool more_may_come = !connection.body_done() || connection.head().keep_alive;
    if (exchange.finished() && (more_may_come || options_.tls)) co_await linger(connection);
    co_return;
  }
}

Task<> HttpServer::refuse(Session& session, const Error& error) const {
  const int status = status_for(error);
  const Error reason = status != 408 ? error
                                     : Error{fmt::format("the headers did not arrive within {}",
                                                         format_duration(options_.timeouts.read)),
                                             Cause::timeout};
  const Response response = options_.refusal
                                ? options_.refusal(status, reason)
                                : Response{.status = status, .body = reason.message + '\n'};
  const bool last_request = true;
  Exchange exchange(session.connection, options_.timeouts, last_request);
  if (co_await exchange.respond(response)) co_await linger(session.connection);
}

}  // namespace drover::net
