#include "net/listener.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/async.h"
#include "base/log.h"

namespace drover::net {
namespace {

constexpr int backlog = 65535;  // The kernel lowers it to net.core.somaxconn.
constexpr int accepts_per_turn = 64;

Result<Fd> bind_to(const SocketAddress& address) {
  Fd socket(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return system_failure("socket");
  const int on = 1;
  const int off = 0;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);  // Connections inherit it.
  ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  if (::bind(socket.get(), address.get(), address.size()) != 0 ||
      ::listen(socket.get(), backlog) != 0) {
    return system_failure(fmt::format("cannot listen on {}", address.host_port().text()));
  }
  return socket;
}

class Acceptor {
 public:
  Acceptor(Fd socket, std::function<void(Fd)> on_socket)
      : port_(std::move(socket)), on_socket_(std::move(on_socket)) {}
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor() { accept_up_to(backlog); }

  Task<> run() {
    Instant next_warning = now();
    while (true) {
      const int code = accept_up_to(accepts_per_turn);
      if (code == 0) {
        co_await Yield();
      } else if (code == EAGAIN) {
        co_await port_.changed.wait();
      } else {
        if (now() >= next_warning) {
          log::warn("new connections must wait",
                    {{"error", system_failure("accept", code).error().message}});
          next_warning = now() + 10s;
        }
        co_await sleep_for(20ms);
      }
    }
  }

 private:
  // 0, or the errno that stopped it.
  int accept_up_to(int count) {
    for (int i = 0; i < count; ++i) {
      Fd socket(::accept4(port_.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (socket) {
        on_socket_(std::move(socket));
      } else if (errno != ECONNABORTED) {
        return errno;
      }
    }
    return 0;
  }

  Pollable port_;
  std::function<void(Fd)> on_socket_;
};

}  // namespace

Listener::Listener(Fd socket)
    : socket_(std::move(socket)), address_(SocketAddress::local_of(socket_.get()).host_port()) {}

Result<Listener> Listener::open(const HostPort& address) {
  if (address.host.empty()) {
    auto both_families = open({"::", address.port});
    return both_families ? std::move(both_families) : open({"0.0.0.0", address.port});
  }
  const auto found = resolve_blocking(address);
  if (!found) return Failure(found.error());
  // For a name such as localhost, the address that every client can reach.
  const auto v4 = std::ranges::find(*found, AF_INET, &SocketAddress::family);
  return bind_to(v4 != found->end() ? *v4 : found->front()).transform([](Fd socket) {
    return Listener(std::move(socket));
  });
}

Task<> Listener::accept_forever(Listener listener, std::function<void(Fd)> on_socket) {
  Acceptor acceptor(std::move(listener.socket_), std::move(on_socket));
  co_await acceptor.run();
}

}  // namespace drover::net
