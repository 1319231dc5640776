#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace drover::net {

// Bytes that were read and not yet used. It borrows its memory from the thread and gives it back
// when empty, so a connection that waits holds none, and busy ones reuse a block that is in cache.
class InputBuffer {
 public:
  static constexpr std::size_t capacity = 32768;
  using Block = std::array<char, capacity>;

  std::span<char> unread() const {
    return block_ ? std::span(*block_).subspan(begin_, end_ - begin_) : std::span<char>();
  }
  std::string_view text() const { return {unread().data(), end_ - begin_}; }
  bool empty() const { return begin_ == end_; }

  // What was consumed stays readable until the next `room` or `release_if_empty`.
  void consume(std::size_t count) { begin_ += count; }

  std::span<char> room();
  void commit(std::size_t count) { end_ += count; }
  void release_if_empty();

 private:
  std::unique_ptr<Block> block_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace drover::net
