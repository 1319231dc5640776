#pragma once

#include <coroutine>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>

#include "base/clock.h"
#include "base/fd.h"

// The event loop and the three things that a coroutine can wait for: an Event, an Alarm and a
// Pollable. All belong to the loop of the thread that made them, and only `Loop::post` may be
// called from another. Waking only queues a coroutine, so no call here runs other code before it
// returns.
namespace drover {

using AutoUnlink = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

template <class T>
using IntrusiveList = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;
using IntrusiveHook = boost::intrusive::list_base_hook<AutoUnlink>;

// A suspended coroutine's place in a queue. It leaves the queue when its coroutine is destroyed.
struct Waiter : IntrusiveHook {
  std::coroutine_handle<> coroutine;
};

// Wakes the coroutines that wait at this moment, and remembers nothing. Use it like a condition
// variable: `while (!condition) co_await event.wait();`.
class Event {
 public:
  class Awaiter : public std::suspend_always {
   public:
    explicit Awaiter(Event& event) : event_(&event) {}
    void await_suspend(std::coroutine_handle<> coroutine) {
      waiter_.coroutine = coroutine;
      event_->enlist(waiter_);
    }

   private:
    Event* event_;
    Waiter waiter_;
  };

  [[nodiscard]] Awaiter wait() { return Awaiter(*this); }
  void enlist(Waiter& waiter) { waiters_.push_back(waiter); }  // For awaiters of other kinds.
  void notify_all();

 private:
  IntrusiveList<Waiter> waiters_;
};

// Notifies an Event at a given time. Moving it later or clearing it costs one store, so a
// connection can push its deadline back on every read.
class Alarm : public boost::intrusive::set_base_hook<AutoUnlink> {
 public:
  explicit Alarm(Event& event) : event_(&event) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  void set(Instant due);
  void clear() { due_ = never; }

  friend bool operator<(const Alarm& a, const Alarm& b) { return a.queued_for_ < b.queued_for_; }

 private:
  friend class Loop;
  Event* event_;
  Instant due_ = never;
  Instant queued_for_ = never;  // Never after `due_`.
};

// A non-blocking descriptor and what the kernel last said of it. The flags are edge-triggered:
// whoever finds the descriptor drained or full clears the flag, and then waits for `changed`.
class Pollable {
 public:
  explicit Pollable(Fd fd);
  Pollable(const Pollable&) = delete;
  Pollable& operator=(const Pollable&) = delete;
  ~Pollable();

  int fd() const { return fd_.get(); }

  bool readable = false;
  bool writable = false;
  bool hung_up = false;  // The peer will send no more, though data may still wait to be read.
  Event changed;
  Event hang_up;

 private:
  Fd fd_;
};

class Loop {
 public:
  // Simulated time jumps to the next alarm whenever nothing can run, so tests never sleep.
  enum class Time : std::uint8_t { real, simulated };

  explicit Loop(Time time = Time::real);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  static Loop& current() { return *current_; }

  // As of this turn of the loop.
  Instant now() const { return now_; }

  // Runs the coroutines that are ready. Unless `done` is then true, waits for more and repeats.
  void run_until(const bool& done);

  // Has the loop's own thread call `work`. Callable from any thread while the loop exists.
  void post(std::move_only_function<void()> work);

  void schedule(Waiter& waiter) { ready_.push_back(waiter); }

 private:
  friend class Event;
  friend class Alarm;
  friend class Pollable;

  void run_ready();
  void poll();
  int poll_timeout_ms() const;
  void ring_alarms();
  void run_posted();

  static inline constinit thread_local Loop* current_ = nullptr;

  Time time_;
  Instant now_;
  Fd epoll_;
  Fd wake_;
  IntrusiveList<Waiter> ready_;
  boost::intrusive::multiset<Alarm, boost::intrusive::constant_time_size<false>> alarms_;
  std::mutex posted_mutex_;
  std::vector<std::move_only_function<void()>> posted_;
};

inline Instant now() { return Loop::current().now(); }

inline void Event::notify_all() {
  if (waiters_.empty()) return;
  auto& ready = Loop::current().ready_;
  ready.splice(ready.end(), waiters_);
}

}  // namespace drover
