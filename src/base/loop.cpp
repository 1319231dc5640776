#include "base/loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <span>

namespace drover {

void Alarm::set(Instant due) {
  due_ = due;
  if (due == never || (is_linked() && queued_for_ <= due)) return;
  unlink();
  queued_for_ = due;
  Loop::current().alarms_.insert(*this);
}

Pollable::Pollable(Fd fd) : fd_(std::move(fd)) {
  epoll_event interest{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.ptr = this}};
  if (::epoll_ctl(Loop::current().epoll_.get(), EPOLL_CTL_ADD, fd_.get(), &interest) != 0) {
    // Out of kernel memory, or a plain file. The owner's next call finds out which.
    readable = writable = hung_up = true;
  }
}

Pollable::~Pollable() {
  // Closing is not enough: a child between fork and exec holds a copy, which keeps events coming.
  ::epoll_ctl(Loop::current().epoll_.get(), EPOLL_CTL_DEL, fd_.get(), nullptr);
}

Loop::Loop(Time time)
    : time_(time),
      now_(std::chrono::steady_clock::now()),
      epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  ensure(current_ == nullptr, "a thread has one loop");
  epoll_event interest{.events = EPOLLIN | EPOLLET, .data = {.ptr = nullptr}};
  ensure(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, wake_.get(), &interest) == 0,
         "cannot create an event loop: out of file descriptors");
  // A peer that leaves is an error from write(), not the end of the process.
  [[maybe_unused]] static const auto previous = std::signal(SIGPIPE, SIG_IGN);
  current_ = this;
}

Loop::~Loop() { current_ = nullptr; }

void Loop::run_until(const bool& done) {
  for (run_ready(); !done; run_ready()) {
    poll();
    ring_alarms();
  }
}

void Loop::post(std::move_only_function<void()> work) {
  // The lock covers the wake-up too: once it can see the work, the loop may finish and be gone.
  const std::scoped_lock lock(posted_mutex_);
  posted_.push_back(std::move(work));
  if (posted_.size() == 1) ::eventfd_write(wake_.get(), 1);
}

void Loop::run_ready() {
  // Those woken meanwhile wait for the next turn, so that they cannot starve I/O and alarms.
  IntrusiveList<Waiter> turn;
  turn.swap(ready_);
  while (!turn.empty()) {
    const std::coroutine_handle<> coroutine = turn.front().coroutine;
    turn.pop_front();
    coroutine.resume();
  }
}

int Loop::poll_timeout_ms() const {
  if (!ready_.empty()) return 0;
  if (alarms_.empty()) return -1;
  if (time_ == Time::simulated) return 0;
  const Duration left = std::clamp<Duration>(alarms_.begin()->queued_for_ - now_, 0s, 1h);
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

void Loop::poll() {
  std::array<epoll_event, 256> events;  // NOLINT(*-member-init): the kernel fills it.
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), poll_timeout_ms());
  bool posted = false;
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    auto* source = static_cast<Pollable*>(event.data.ptr);
    if (source == nullptr) {
      posted = true;
      continue;
    }
    const bool broken = (event.events & (EPOLLERR | EPOLLHUP)) != 0;
    source->hung_up |= broken || (event.events & EPOLLRDHUP) != 0;
    source->readable |= source->hung_up || (event.events & EPOLLIN) != 0;
    source->writable |= broken || (event.events & EPOLLOUT) != 0;
    source->changed.notify_all();
    if (source->hung_up) source->hang_up.notify_all();
  }
  if (time_ == Time::real) now_ = std::chrono::steady_clock::now();
  if (posted) run_posted();  // Last, because it may destroy what the events point to.
  if (time_ == Time::simulated && ready_.empty() && !alarms_.empty()) {
    now_ = std::max(now_, alarms_.begin()->queued_for_);
  }
}

void Loop::ring_alarms() {
  while (!alarms_.empty() && alarms_.begin()->queued_for_ <= now_) {
    Alarm& alarm = *alarms_.begin();
    alarm.unlink();
    if (alarm.due_ <= now_) {
      alarm.event_->notify_all();
    } else {
      alarm.set(alarm.due_);
    }
  }
}

void Loop::run_posted() {
  std::vector<std::move_only_function<void()>> batch;
  {
    const std::scoped_lock lock(posted_mutex_);
    batch.swap(posted_);
  }
  for (auto& work : batch) work();
}

}  // namespace drover
