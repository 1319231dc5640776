#include "agents/driver/confinement.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <future>

#include "agents/driver/socket_filter.h"

namespace drover::driver {
namespace {

// The kernel's interfaces below are newer than the headers that we build with.

constexpr long landlock_create_ruleset_call = 444;
constexpr long landlock_add_rule_call = 445;
constexpr long landlock_restrict_self_call = 446;
constexpr int landlock_first_with_network = 4;
constexpr int landlock_port_rule = 2;
constexpr std::uint64_t landlock_connect_tcp = 2;

struct LandlockRuleset {
  std::uint64_t files = 0;
  std::uint64_t network = landlock_connect_tcp;
};

struct LandlockPort {
  std::uint64_t access = landlock_connect_tcp;
  std::uint64_t port = 0;
};

struct SeccompCall {
  std::uint64_t id = 0;
  std::uint32_t pid = 0;
  std::uint32_t flags = 0;
  std::int32_t number = 0;
  std::uint32_t architecture = 0;
  std::uint64_t instruction = 0;
  std::array<std::uint64_t, 6> args{};
};

struct SeccompReturn {
  std::uint64_t id = 0;
  std::int64_t value = 0;
  std::int32_t error = 0;
  std::uint32_t flags = 0;
};

struct SeccompGift {
  std::uint64_t id = 0;
  std::uint32_t flags = 0;
  std::uint32_t source = 0;
  std::uint32_t target = 0;
  std::uint32_t target_flags = 0;
};

constexpr unsigned long seccomp_receive = _IOWR('!', 0, SeccompCall);
constexpr unsigned long seccomp_return = _IOWR('!', 1, SeccompReturn);
constexpr unsigned long seccomp_give = _IOW('!', 3, SeccompGift);

Fd loopback_socket(int family, int type) {
  Fd socket(::socket(family, type | SOCK_CLOEXEC, 0));
  if (socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", 3) != 0) return {};
  return socket;
}

bool leave_only_port(std::optional<std::uint16_t> port) {
  if (::syscall(landlock_create_ruleset_call, nullptr, 0, 1) < landlock_first_with_network) {
    return false;
  }
  const LandlockRuleset handled;
  const Fd rules(
      static_cast<int>(::syscall(landlock_create_ruleset_call, &handled, sizeof handled, 0)));
  const LandlockPort rule{.port = port.value_or(0)};
  if (port && ::syscall(landlock_add_rule_call, rules.get(), landlock_port_rule, &rule, 0) != 0) {
    return false;
  }
  return ::syscall(landlock_restrict_self_call, rules.get(), 0) == 0;
}

struct Means {
  bool loopback_only = false;
  bool filter = false;
  bool one_port = false;
};

// Tries each on a thread that then ends.
Means means_of_this_kernel() {
  Means means;
  std::thread([&means] {
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return;
    const Fd socket = loopback_socket(AF_INET, SOCK_STREAM);
    if (const auto calls = install_socket_filter(TcpSockets::made_by_listener); calls && socket) {
      // A kernel that can hand descriptors over looks for the call, and finds none.
      const SeccompGift gift{.source = static_cast<std::uint32_t>(socket.get())};
      means.loopback_only = ::ioctl(calls->get(), seccomp_give, &gift) < 0 && errno == ENOENT;
    }
    means.filter = install_socket_filter(TcpSockets::allowed).has_value();
    means.one_port = leave_only_port(std::nullopt);
  }).join();
  return means;
}

const Means& available_means() {
  static const Means means = means_of_this_kernel();
  return means;
}

// Gives the listener for its calls of `socket`, if it has one.
Result<Fd> confine_this_thread(const Means& means, std::optional<std::uint16_t> port) {
  if (!means.filter && !means.one_port) return Fd();
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return system_failure("prctl");
  if (means.one_port && !leave_only_port(port)) return system_failure("Landlock");
  if (!means.filter) return Fd();
  return install_socket_filter(means.loopback_only ? TcpSockets::made_by_listener
                                                   : TcpSockets::allowed);
}

void make_one_socket(int listener) {
  SeccompCall call;
  if (::ioctl(listener, seccomp_receive, &call) != 0) return;  // The caller has died.
  const auto type = static_cast<int>(call.args[1]);
  const Fd socket = loopback_socket(static_cast<int>(call.args[0]), type);
  const SeccompGift gift{.id = call.id,
                         .source = static_cast<std::uint32_t>(socket.get()),
                         .target_flags = (type & SOCK_CLOEXEC) != 0 ? O_CLOEXEC : 0U};
  const int given = socket ? ::ioctl(listener, seccomp_give, &gift) : -1;
  const SeccompReturn outcome{
      .id = call.id, .value = std::max(given, 0), .error = given < 0 ? -errno : 0};
  ::ioctl(listener, seccomp_return, &outcome);
}

Task<> make_sockets(Fd listener) {
  Pollable calls(std::move(listener));
  for (;;) {
    // Receiving blocks, whatever the descriptor's flags say.
    pollfd state{.fd = calls.fd(), .events = POLLIN};
    if (::poll(&state, 1, 0) == 1 && (state.revents & POLLIN) != 0) {
      make_one_socket(calls.fd());
      co_await Yield();
    } else {
      co_await calls.changed.wait();
    }
  }
}

}  // namespace

std::string Confinement::gap() {
  const Means& means = available_means();
  if (means.loopback_only && means.one_port) return "";
  if (means.loopback_only) {
    return "lm_eval cannot leave the pod, but can reach the pod's other ports: closing them needs "
           "Landlock, of Linux 6.7 or later";
  }
  if (means.filter && means.one_port) {
    return "lm_eval is limited to one TCP port, but on any host: this container may not use "
           "seccomp's notifications";
  }
  return "lm_eval is only asked to stay offline: keeping it so needs seccomp's notifications, of "
         "Linux 5.9 or later. A NetworkPolicy can do it instead";
}

Confinement::~Confinement() {
  released_.release();
  if (parent_.joinable()) parent_.join();
}

Result<Process> Confinement::start(const Command& command, std::optional<std::uint16_t> port) {
  Fd listener;
  std::promise<Result<Process>> promise;
  auto started = promise.get_future();
  parent_ = std::thread([&, promised = std::move(promise), means = available_means()]() mutable {
    auto confined = confine_this_thread(means, port);
    if (confined) {
      listener = std::move(*confined);
      promised.set_value(Process::start(command));
    } else {
      promised.set_value(wrap(confined.error(), "cannot keep lm_eval offline"));
    }
    released_.acquire();  // The program is killed when this thread ends.
  });
  auto process = started.get();
  if (listener) socket_maker_.spawn(make_sockets(std::move(listener)));
  return process;
}

}  // namespace drover::driver
