#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/process.h"
#include "net/connection.h"
#include "net/url.h"

namespace drover::net {

// Takes http, https, socks5 and socks5h; a bare HOST:PORT means http.
Result<Url> parse_proxy(std::string_view text);

// The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose, in either letter case. NO_PROXY lists
// hosts, domains, addresses and CIDR ranges, or is "*". Loopback is never proxied.
Result<std::optional<Url>> proxy_from_environment(const Url& target,
                                                  const Environment& environment);

// Turns a connection to `proxy` into one to `target`.
Task<Result<>> open_tunnel(HttpConnection& connection, const Url& proxy,
                           std::shared_ptr<const TlsContext> proxy_tls, const HostPort& target,
                           Instant deadline);

}  // namespace drover::net
