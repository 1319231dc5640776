#include "base/async.h"

#include <memory>
#include <mutex>
#include <thread>

namespace drover {

// The frame at the bottom of a spawned task. It frees itself when the task ends.
struct TaskGroup::Root {
  struct promise_type : Member {
    promise_type(TaskGroup& owner, const Task<>& /*task*/) : group(&owner) {
      start.coroutine = std::coroutine_handle<promise_type>::from_promise(*this);
      group->members_.push_back(*this);
      ++group->size_;
      Loop::current().schedule(start);
    }
    promise_type(const promise_type&) = delete;
    promise_type& operator=(const promise_type&) = delete;
    ~promise_type() {
      if (--group->size_ == 0) group->emptied_.notify_all();
    }

    Root get_return_object() { return {}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    [[noreturn]] void unhandled_exception() noexcept { std::terminate(); }

    TaskGroup* group;
  };
};

TaskGroup::Root TaskGroup::adopt(TaskGroup& /*group*/, Task<> task) { co_await task; }

void TaskGroup::spawn(Task<> task) { adopt(*this, std::move(task)); }

void TaskGroup::cancel() {
  while (!members_.empty()) members_.back().start.coroutine.destroy();
}

Task<> TaskGroup::join() {
  while (!empty()) co_await emptied_.wait();
}

namespace {

struct Finish {
  Event event;
  bool reached = false;
  std::exception_ptr exception;
};

Task<> run_to(Finish& finish, Task<> task) {
  try {
    if (!finish.reached) co_await task;
  } catch (...) {
    finish.exception = std::current_exception();
  }
  finish.reached = true;
  finish.event.notify_all();
}

Task<bool> then_true(Task<> task) {
  co_await task;
  co_return true;
}

// Shared between a waiting task and its thread, either of which may go first.
struct Rendezvous {
  std::mutex mutex;
  Loop* loop = &Loop::current();  // Null once the task is gone.
  Event* finished = nullptr;
};

}  // namespace

Task<> sleep_until(Instant deadline) {
  Event rang;
  Alarm alarm(rang);
  alarm.set(deadline);
  co_await rang.wait();
}

Task<bool> wait_until(Event& event, Instant deadline) {
  if (now() >= deadline) co_return false;
  // One coroutine stands in two queues. Whichever resumes it, returning takes it out of the other.
  struct Either : std::suspend_always {
    void await_suspend(std::coroutine_handle<> coroutine) {
      notice.await_suspend(coroutine);
      timeout.await_suspend(coroutine);
    }
    Event::Awaiter notice;
    Event::Awaiter timeout;
  };
  Event rang;
  Alarm alarm(rang);
  alarm.set(deadline);
  co_await Either{{}, event.wait(), rang.wait()};
  co_return now() < deadline;
}

Task<> race(Task<> a, Task<> b) {
  Finish finish;
  TaskGroup runners;
  runners.spawn(run_to(finish, std::move(a)));
  runners.spawn(run_to(finish, std::move(b)));
  co_await finish.event.wait();
  if (finish.exception) std::rethrow_exception(finish.exception);
}

Task<bool> with_deadline(Instant deadline, Task<> task) {
  co_return (co_await with_deadline(deadline, then_true(std::move(task)))).has_value();
}

Task<> detail::run_in_thread(std::move_only_function<void()> work) {
  Event finished;
  const auto meeting = std::make_shared<Rendezvous>();
  meeting->finished = &finished;
  const std::unique_ptr<Rendezvous, void (*)(Rendezvous*)> leave(meeting.get(), [](Rendezvous* r) {
    const std::scoped_lock lock(r->mutex);
    r->loop = nullptr;
  });
  std::thread([meeting, work = std::move(work)]() mutable {
    work();
    const std::scoped_lock lock(meeting->mutex);
    if (meeting->loop == nullptr) return;
    meeting->loop->post([meeting] {
      if (meeting->loop != nullptr) meeting->finished->notify_all();
    });
  }).detach();
  co_await finished.wait();
}

void block_on(Task<> task) {
  Finish finish;
  TaskGroup root;
  root.spawn(run_to(finish, std::move(task)));
  Loop::current().run_until(finish.reached);
  if (finish.exception) std::rethrow_exception(finish.exception);
}

}  // namespace drover
