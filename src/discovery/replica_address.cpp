#include "discovery/replica_address.h"

#include <ifaddrs.h>

#include <memory>

#include "base/files.h"

namespace drover::discovery {
namespace {

std::optional<std::string> first_routable_host(sa_family_t family) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return std::nullopt;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  const socklen_t size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != family) continue;
    net::HostPort address = net::SocketAddress(each->ifa_addr, size).host_port();
    if (is_routable(address)) return std::move(address.host);
  }
  return std::nullopt;
}

}  // namespace

bool is_routable(const net::HostPort& address) {
  const auto parsed = net::SocketAddress::from_numeric(address);
  if (!parsed) return false;
  if (parsed->family() == AF_INET) {
    const auto bits = ntohl(reinterpret_cast<const sockaddr_in*>(parsed->get())->sin_addr.s_addr);
    const auto first_byte = bits >> 24U;
    return first_byte != 0 && first_byte != 127 && first_byte < 224 && bits >> 16U != 0xa9feU;
  }
  const in6_addr* ip = &reinterpret_cast<const sockaddr_in6*>(parsed->get())->sin6_addr;
  return !(IN6_IS_ADDR_UNSPECIFIED(ip) || IN6_IS_ADDR_LOOPBACK(ip) || IN6_IS_ADDR_LINKLOCAL(ip) ||
           IN6_IS_ADDR_MULTICAST(ip) || IN6_IS_ADDR_V4MAPPED(ip));
}

net::HostPort advertised_address(const net::HostPort& listener) {
  const std::string& host = listener.host;
  if (!host.empty() && host != "0.0.0.0" && host != "::") return listener;
  std::optional<std::string> own = environment_variable("POD_IP");
  if (!own || own->empty()) own = first_routable_host(AF_INET);
  if (!own) own = first_routable_host(AF_INET6);
  return {own.value_or("127.0.0.1"), listener.port};
}

}  // namespace drover::discovery
