#include "net/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "base/async.h"
#include "base/text.h"

namespace drover::net {
namespace {

bool is_host_character(char c) { return is_alphanumeric(c) || c == '.' || c == '-' || c == '_'; }

SocketAddress ask_socket(int socket, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_in6 storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  return ask(socket, address, &size) == 0 ? SocketAddress(address, size) : SocketAddress();
}

}  // namespace

Result<HostPort> HostPort::parse(std::string_view text, std::optional<std::uint16_t> default_port) {
  const auto invalid = [&](std::string_view why) {
    return fail(Cause::malformed, "{:?} is not HOST:PORT: {}", text, why);
  };
  HostPort address;
  std::string_view rest;
  if (text.starts_with('[')) {
    const auto parts = cut(text.substr(1), "]");
    if (parts) std::tie(address.host, rest) = *parts;
    // IPv4 too, so that a pod can say [$(POD_IP)]:8000 on any cluster.
    if (!SocketAddress::from_numeric(address)) return invalid("brackets must hold an IP address");
  } else {
    if (std::ranges::count(text, ':') > 1) return invalid("write an IPv6 address as [::1]:8000");
    address.host = text.substr(0, text.find(':'));
    rest = text.substr(address.host.size());
    if (!std::ranges::all_of(address.host, is_host_character)) return invalid("bad host name");
  }
  if (rest.empty() && !default_port) return invalid("the port is missing");
  const auto port = rest.empty() ? default_port : parse_number<std::uint16_t>(rest.substr(1));
  if (!port || (!rest.empty() && rest.front() != ':')) {
    return invalid("the port must be a number up to 65535");
  }
  address.port = *port;
  return address;
}

std::string HostPort::text() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

SocketAddress::SocketAddress(const sockaddr* address, socklen_t size) {
  std::memcpy(&storage_, address, std::min<std::size_t>(size, sizeof storage_));
}

std::optional<SocketAddress> SocketAddress::from_numeric(const HostPort& address) {
  if (address.host.contains('\0')) return std::nullopt;
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(address.port)};
  if (::inet_pton(AF_INET, address.host.c_str(), &v4.sin_addr) == 1) {
    return SocketAddress(reinterpret_cast<sockaddr*>(&v4), sizeof v4);
  }
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(address.port)};
  if (::inet_pton(AF_INET6, address.host.c_str(), &v6.sin6_addr) == 1) {
    return SocketAddress(reinterpret_cast<sockaddr*>(&v6), sizeof v6);
  }
  return std::nullopt;
}

SocketAddress SocketAddress::local_of(int socket) { return ask_socket(socket, ::getsockname); }
SocketAddress SocketAddress::peer_of(int socket) { return ask_socket(socket, ::getpeername); }

socklen_t SocketAddress::size() const {
  return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

HostPort SocketAddress::host_port() const {
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(get(), size(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return {host.data(), ntohs(storage_.sin6_port)};  // Both kinds keep the port in the same place.
}

Result<std::vector<SocketAddress>> resolve_blocking(const HostPort& address) {
  if (const auto numeric = SocketAddress::from_numeric(address)) return std::vector{*numeric};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const std::string port = std::to_string(address.port);
  if (const int code = ::getaddrinfo(address.host.c_str(), port.c_str(), &hints, &first)) {
    return fail("cannot resolve {:?}: {}", address.host, ::gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<SocketAddress> found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    found.emplace_back(entry->ai_addr, entry->ai_addrlen);
  }
  return found;
}

Task<Result<std::vector<SocketAddress>>> resolve(HostPort address) {
  if (const auto numeric = SocketAddress::from_numeric(address)) co_return std::vector{*numeric};
  auto look_up = [address] { return resolve_blocking(address); };
  co_return co_await in_thread(std::move(look_up));
}

}  // namespace drover::net
