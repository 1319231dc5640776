#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/task.h"

namespace drover::net {

// A name or an IP address, and a port.
struct HostPort {
  std::string host;  // An IPv6 address has no brackets here.
  std::uint16_t port = 0;

  // "host:80" or "[::1]:80". The host may be empty; the port may not, unless it has a default.
  static Result<HostPort> parse(std::string_view text,
                                std::optional<std::uint16_t> default_port = std::nullopt);
  std::string text() const;

  auto operator<=>(const HostPort&) const = default;
};

class SocketAddress {
 public:
  // Nothing unless the host is an IP address.
  static std::optional<SocketAddress> from_numeric(const HostPort& address);
  static SocketAddress local_of(int socket);
  static SocketAddress peer_of(int socket);
  SocketAddress() = default;
  SocketAddress(const sockaddr* address, socklen_t size);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const;
  int family() const { return storage_.sin6_family; }
  HostPort host_port() const;

 private:
  sockaddr_in6 storage_{};  // The larger of the two kinds.
};

// Never an empty list. Names are looked up on another thread.
Task<Result<std::vector<SocketAddress>>> resolve(HostPort address);
Result<std::vector<SocketAddress>> resolve_blocking(const HostPort& address);

}  // namespace drover::net
