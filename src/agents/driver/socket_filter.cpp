#include "agents/driver/socket_filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstddef>
#include <vector>

namespace drover::driver {
namespace {

using FilterCode = std::vector<sock_filter>;

// Newer than the headers that we build with.
constexpr std::uint32_t ask_listener = 0x7fc00000U;
constexpr unsigned long with_listener = 1U << 3U;
constexpr std::uint32_t io_uring_setup_call = 425;
constexpr std::uint32_t bind_to_interface_index = 62;

constexpr std::uint32_t x32_calls = 0x40000000U;
constexpr std::uint32_t socket_type_bits = 0xf;
constexpr std::uint32_t allow_call = SECCOMP_RET_ALLOW;
constexpr std::uint32_t refuse_call = SECCOMP_RET_ERRNO | EACCES;

FilterCode operator+(FilterCode first, const FilterCode& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

FilterCode load_word(std::size_t offset) {
  return {{BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(offset)}};
}

// The lower half, which is all that the kernel reads of an int.
FilterCode load_argument(std::size_t index) {
  return load_word(offsetof(seccomp_data, args) + (index * sizeof(std::uint64_t)));
}

FilterCode keep_bits(std::uint32_t mask) { return {{BPF_ALU | BPF_AND | BPF_K, 0, 0, mask}}; }

FilterCode verdict(std::uint32_t action) { return {{BPF_RET | BPF_K, 0, 0, action}}; }

// `then` must end in a verdict.
FilterCode if_equal(std::uint32_t value, const FilterCode& then) {
  return FilterCode{{BPF_JMP | BPF_JEQ | BPF_K, 0, static_cast<std::uint8_t>(then.size()), value}} +
         then;
}

FilterCode refuse_if_any(std::uint32_t bits) {
  return FilterCode{{BPF_JMP | BPF_JSET | BPF_K, 0, 1, bits}} + verdict(refuse_call);
}

FilterCode socket_rules(TcpSockets tcp) {
  const FilterCode made = verdict(tcp == TcpSockets::allowed ? allow_call : ask_listener);
  const FilterCode stream =
      load_argument(2) + if_equal(0, made) + if_equal(IPPROTO_TCP, made) + verdict(refuse_call);
  const FilterCode internet = load_argument(1) + keep_bits(socket_type_bits) +
                              if_equal(SOCK_STREAM, stream) + verdict(refuse_call);
  return load_argument(0) + if_equal(AF_UNIX, verdict(allow_call)) +
         if_equal(AF_NETLINK, verdict(allow_call)) + if_equal(AF_INET, internet) +
         if_equal(AF_INET6, internet) + verdict(refuse_call);
}

// A socket stays on the device that it was given.
FilterCode socket_option_rules() {
  const FilterCode general = load_argument(2) + if_equal(SO_BINDTODEVICE, verdict(refuse_call)) +
                             if_equal(bind_to_interface_index, verdict(refuse_call)) +
                             verdict(allow_call);
  return load_argument(1) + if_equal(SOL_SOCKET, general) + verdict(allow_call);
}

// TCP Fast Open connects without the call that Landlock looks at.
FilterCode sending_rules(std::size_t flags_argument) {
  return load_argument(flags_argument) + refuse_if_any(MSG_FASTOPEN) + verdict(allow_call);
}

FilterCode whole_filter(TcpSockets tcp) {
  const FilterCode native =
      load_word(offsetof(seccomp_data, nr)) + refuse_if_any(x32_calls) +
      if_equal(SYS_socket, socket_rules(tcp)) + if_equal(SYS_setsockopt, socket_option_rules()) +
      if_equal(SYS_sendto, sending_rules(3)) + if_equal(SYS_sendmsg, sending_rules(2)) +
      if_equal(SYS_sendmmsg, sending_rules(3)) +
      if_equal(io_uring_setup_call, verdict(SECCOMP_RET_ERRNO | ENOSYS)) + verdict(allow_call);
  return load_word(offsetof(seccomp_data, arch)) + if_equal(AUDIT_ARCH_X86_64, native) +
         verdict(refuse_call);
}

}  // namespace

Result<Fd> install_socket_filter(TcpSockets tcp) {
  FilterCode code = whole_filter(tcp);
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  const bool listens = tcp == TcpSockets::made_by_listener;
  const long outcome =
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listens ? with_listener : 0UL, &program);
  if (outcome < 0) return system_failure("seccomp");
  return listens ? Fd(static_cast<int>(outcome)) : Fd();
}

}  // namespace drover::driver
