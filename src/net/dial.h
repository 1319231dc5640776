#pragma once

#include <memory>
#include <optional>
#include <string>

#include "net/connection.h"
#include "net/url.h"

namespace drover::net {

// A server, and how to reach it.
struct Origin {
  HostPort address;
  std::shared_ptr<const TlsContext> tls;  // Null for plain HTTP.
  std::string server_name;                // Checked against the certificate; the host if empty.
  std::shared_ptr<const Url> proxy;       // http, https or socks5; see proxy.h.
  std::shared_ptr<const TlsContext> proxy_tls;  // For an https proxy; the system's trust if null.
};

inline std::shared_ptr<const Url> shared(const std::optional<Url>& url) {
  return url ? std::make_shared<const Url>(*url) : nullptr;
}

// Connects to each of the host's addresses in turn, through the proxy, and shakes hands.
Task<Result<std::unique_ptr<HttpConnection>>> dial(const Origin& origin, Duration timeout);

}  // namespace drover::net
