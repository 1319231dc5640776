#include "local/reservations.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include "base/backoff.h"

namespace drover::local {
namespace {

// Lower ones are left to the system and to people, who pick small numbers.
constexpr int first_pod_network = 64;
constexpr int pod_networks = 255 - first_pod_network;

}  // namespace

// An abstract socket's name is unique in the network namespace, across users, as ports are.
bool Reservations::take_name(const std::string& name) {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0) return false;
  held_.push_back(std::move(socket));
  return true;
}

// A socket that is bound but does not listen lets our part listen there, and keeps the kernel from
// handing the port out. It does not stop another cluster that asks for it by number; the name does.
Result<std::uint16_t> Reservations::one_port(const net::HostPort& wanted) {
  const auto found = net::resolve_blocking(wanted);
  if (!found) return Failure(found.error());
  const auto v4 = std::ranges::find(*found, AF_INET, &net::SocketAddress::family);
  const net::SocketAddress& address = v4 != found->end() ? *v4 : found->front();

  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const std::string what = fmt::format("cannot listen on {}", wanted.text());
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(socket.get(), address.get(), address.size()) != 0) {
    return system_failure(what);
  }
  const net::HostPort bound = net::SocketAddress::local_of(socket.get()).host_port();
  if (!take_name("drover/port/" + bound.text())) {
    return fail(Cause::busy, "{}: another Drover cluster uses it", what);
  }
  held_.push_back(std::move(socket));
  return bound.port;
}

Result<std::uint16_t> Reservations::port(const std::string& host,
                                         std::initializer_list<std::uint16_t> choices) {
  Result<std::uint16_t> taken = fail("no port was offered");
  for (const std::uint16_t choice : choices) {
    taken = one_port({host.empty() ? "0.0.0.0" : host, choice});
    if (taken) break;
  }
  return taken;
}

Result<std::uint8_t> Reservations::pod_network(std::uint8_t preferred) {
  // A random start makes it unlikely that a stopped cluster finds its network taken.
  const int start = preferred >= first_pod_network
                        ? preferred - first_pod_network
                        : static_cast<int>(fresh_random()() % pod_networks);
  for (int i = 0; i < pod_networks; ++i) {
    const int network = first_pod_network + (start + i) % pod_networks;
    if (take_name(fmt::format("drover/pods/{}", network)))
      return static_cast<std::uint8_t>(network);
  }
  return fail(Cause::busy, "no pod addresses are free: {} clusters are running", pod_networks);
}

}  // namespace drover::local
