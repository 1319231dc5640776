#include "net/dial.h"

#include "net/proxy.h"

namespace drover::net {
namespace {

using Dialed = Result<std::unique_ptr<HttpConnection>>;

Task<Dialed> connect_to(const SocketAddress& address, Instant deadline) {
  auto socket = Stream::start_connecting(address);
  if (!socket) co_return Failure(socket.error());
  auto connection = std::make_unique<HttpConnection>(std::move(*socket));
  const auto connected = co_await connection->stream().connected(deadline);
  if (!connected) co_return Failure(connected.error());
  co_return connection;
}

Task<Dialed> connect_to_any(const HostPort& address, Instant deadline) {
  if (const auto numeric = SocketAddress::from_numeric(address)) {
    co_return co_await connect_to(*numeric, deadline);
  }
  const auto found = co_await with_timeout(deadline - now(), resolve(address));
  if (!found) co_return Failure(found.error());
  Dialed dialed;
  auto left = std::ssize(*found);
  for (const SocketAddress& candidate : *found) {
    // An address that never answers must leave time for the rest.
    dialed = co_await connect_to(candidate, now() + ((deadline - now()) / left--));
    if (dialed) break;
  }
  co_return dialed;
}

}  // namespace

Task<Dialed> dial(const Origin& origin, Duration timeout) {
  const Instant deadline = now() + timeout;
  Dialed connection =
      co_await connect_to_any(origin.proxy ? origin.proxy->address : origin.address, deadline);
  if (origin.proxy) {
    Result<> tunnel = connection ? Result<>() : Failure(connection.error());
    if (tunnel) {
      tunnel = co_await open_tunnel(**connection, *origin.proxy, origin.proxy_tls, origin.address,
                                    deadline);
    }
    if (!tunnel) co_return wrap(tunnel.error(), "proxy " + origin.proxy->address.text());
  }
  if (connection && origin.tls) {
    const std::string& name = origin.server_name.empty() ? origin.address.host : origin.server_name;
    const auto secured =
        co_await (*connection)->stream().start_tls_client(*origin.tls, name, deadline);
    if (!secured) co_return Failure(secured.error());
  }
  co_return connection;
}

}  // namespace drover::net
