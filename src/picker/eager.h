#pragma once

#include <coroutine>
#include <exception>
#include <utility>

namespace drover::picker {

// A coroutine that starts when it is called, so that one that never has to wait costs no turn of
// the loop. Like a Task, it is cancelled by being destroyed or replaced.
class [[nodiscard]] Eager {
 public:
  struct promise_type {
    Eager get_return_object() { return Eager(Handle::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() noexcept { std::terminate(); }
  };

  Eager() = default;
  Eager(Eager&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Eager& operator=(Eager other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Eager() {
    if (handle_) handle_.destroy();
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Eager(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace drover::picker
