#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace drover {

template <class T = void>
class Task;

namespace detail {

struct PromiseBase {
  struct ResumeCaller : std::suspend_always {
    template <class Promise>
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> self) noexcept {
      const std::coroutine_handle<> waiting = self.promise().caller;
      return waiting ? waiting : std::noop_coroutine();
    }
  };

  std::suspend_always initial_suspend() noexcept { return {}; }
  ResumeCaller final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { exception = std::current_exception(); }

  std::coroutine_handle<> caller;  // Set only once the task has had to wait.
  std::exception_ptr exception;
};

template <class T>
struct Promise : PromiseBase {
  template <class U = T>
  void return_value(U&& result) {
    value.emplace(std::forward<U>(result));
  }
  T take() { return std::move(*value); }  // NOLINT(bugprone-unchecked-optional-access)

  std::optional<T> value;
};

template <>
struct Promise<void> : PromiseBase {
  void return_void() noexcept {}
  void take() noexcept {}
};

}  // namespace detail

// A coroutine that starts when it is awaited, and stays on the thread that started it.
//
// Destroying a Task cancels it: its locals are destroyed at the point where it waits, and it never
// runs again. Clean-up therefore belongs in destructors, and needs no flags or tokens.
//
// Parameters that are references or views must outlive the task, as they do in `co_await f(x)`.
// A lambda that is itself a coroutine must capture nothing, since its captures die with the lambda.
template <class T>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::Promise<T> {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Task& operator=(Task other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const noexcept { return false; }

  // A plain call rather than a transfer: a loop over tasks that finish at once then uses no stack,
  // even in builds without tail calls.
  bool await_suspend(std::coroutine_handle<> caller) {
    handle_.resume();
    if (handle_.done()) return false;
    handle_.promise().caller = caller;
    return true;
  }

  T await_resume() {
    if (handle_.promise().exception) std::rethrow_exception(handle_.promise().exception);
    return handle_.promise().take();
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace drover
