#include "base/signals.h"

#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

namespace drover {
namespace {

// A handler rather than a signalfd, which would need every thread of every library to block them.
std::atomic<int> signal_counter_fd = -1;

void count_signal(int /*number*/) {
  const int saved = errno;
  ::eventfd_write(signal_counter_fd.load(), 1);
  errno = saved;
}

void handle_stop_signals(void (*handler)(int)) {
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // As `nohup` asks.
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    ::sigaction(number, &action, nullptr);
  }
}

}  // namespace

StopSignals::StopSignals()
    : received_(Fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE))) {
  ensure(signal_counter_fd.exchange(received_.fd()) == -1, "a process has one StopSignals");
  handle_stop_signals(count_signal);
}

StopSignals::~StopSignals() {
  handle_stop_signals(SIG_DFL);
  signal_counter_fd = -1;
}

Task<> StopSignals::next() {
  eventfd_t one = 0;
  while (::eventfd_read(received_.fd(), &one) != 0) co_await received_.changed.wait();
}

}  // namespace drover
