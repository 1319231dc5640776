#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/loop.h"
#include "base/task.h"

// Ways to start, combine and time tasks.
namespace drover {

// Owns tasks that run beside each other. Destroying the group cancels those still running, so
// declare it after everything that they use. An exception that escapes a task ends the process.
class TaskGroup {
 public:
  TaskGroup() = default;
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  ~TaskGroup() { cancel(); }

  // The task starts on the loop's next turn.
  void spawn(Task<> task);

  // Must not be called by one of the group's own tasks.
  void cancel();

  Task<> join();
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

 private:
  struct Root;
  struct Member : IntrusiveHook {
    Waiter start;
  };
  static Root adopt(TaskGroup& group, Task<> task);

  IntrusiveList<Member> members_;
  std::size_t size_ = 0;
  Event emptied_;
};

Task<> sleep_until(Instant deadline);
inline Task<> sleep_for(Duration duration) { return sleep_until(now() + duration); }

// Lets everything else that is ready run first.
struct Yield : std::suspend_always {
  void await_suspend(std::coroutine_handle<> coroutine) {
    waiter.coroutine = coroutine;
    Loop::current().schedule(waiter);
  }
  Waiter waiter;
};

// Returns when notified or at the deadline, and wakes nobody else. False if the deadline has come.
Task<bool> wait_until(Event& event, Instant deadline);

// Runs both until one ends, and cancels the other. `a` is started first.
Task<> race(Task<> a, Task<> b);

namespace detail {

template <class T>
Task<> store_result(Task<T> task, std::optional<T>& result) {
  result.emplace(co_await task);
}

Task<> run_in_thread(std::move_only_function<void()> work);

}  // namespace detail

// The task's result, or nothing if it was cancelled at the deadline.
template <class T>
Task<std::optional<T>> with_deadline(Instant deadline, Task<T> task) {
  std::optional<T> result;
  co_await race(detail::store_result(std::move(task), result), sleep_until(deadline));
  co_return result;
}

// Whether the task finished in time.
Task<bool> with_deadline(Instant deadline, Task<> task);

// The task's result, or an error of cause `timeout`.
template <class T>
Task<Result<T>> with_timeout(Duration limit, Task<Result<T>> task) {
  auto result = co_await with_deadline(now() + limit, std::move(task));
  if (!result) co_return fail(Cause::timeout, "timed out after {}", format_duration(limit));
  co_return std::move(*result);
}

// Calls a function that blocks on a thread of its own. The call cannot be interrupted: if the task
// is cancelled it runs on and its result is dropped, so `work` must own all that it uses.
template <class Work>
Task<std::invoke_result_t<Work>> in_thread(Work work) {
  auto result = std::make_shared<std::optional<std::invoke_result_t<Work>>>();
  co_await detail::run_in_thread(
      [result, work = std::move(work)]() mutable { result->emplace(work()); });
  co_return std::move(**result);  // NOLINT(bugprone-unchecked-optional-access)
}

// Runs this thread's loop until the task ends. For `main` and for tests.
void block_on(Task<> task);

template <class T>
T block_on(Task<T> task) {
  std::optional<T> result;
  block_on(detail::store_result(std::move(task), result));
  return std::move(*result);  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace drover
