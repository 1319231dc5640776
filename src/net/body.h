#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace drover::net {

// A cap on the bodies that all threads hold in memory at once. Small ones may go an eighth over it,
// so that a few large uploads cannot shut everyone out.
class BodyBudget {
 public:
  static constexpr std::size_t small_body = 256U << 10U;

  explicit BodyBudget(std::size_t limit) : limit_(limit) {}

  // `bytes` more, for a body that has `held` already.
  bool take(std::size_t bytes, std::size_t held) {
    const std::size_t limit = held + bytes <= small_body ? limit_ + (limit_ / 8) : limit_;
    if (used_.fetch_add(bytes, std::memory_order_relaxed) + bytes <= limit) return true;
    give_back(bytes);
    return false;
  }
  void give_back(std::size_t bytes) { used_.fetch_sub(bytes, std::memory_order_relaxed); }
  std::size_t used() const { return used_.load(std::memory_order_relaxed); }

 private:
  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
};

// A whole message body in memory, which a socket fills directly. Its bytes count against the budget
// as they arrive, so a client cannot exhaust it by announcing a length.
class Body {
 public:
  explicit Body(BodyBudget* budget = nullptr) : budget_(budget) {}
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;
  ~Body() { clear(); }

  std::string_view text() const { return {bytes_.get(), size_}; }
  std::size_t size() const { return size_; }

  // Room for `count` more bytes. Untouched room costs no memory.
  std::span<char> room(std::size_t count);

  // Keeps `count` bytes of the room. False if the budget is spent.
  [[nodiscard]] bool commit(std::size_t count);

  void clear();
  void swap(Body& other) noexcept;

 private:
  BodyBudget* budget_;
  std::unique_ptr<char[]> bytes_;  // NOLINT(*-c-arrays): a vector would write to all of it.
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace drover::net
