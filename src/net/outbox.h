#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/loop.h"

namespace drover::net {

// Gathers bytes so that they reach a socket in one write. Small pieces are copied, and large ones
// are written from where they lie, unless the socket is full.
class Outbox {
 public:
  static constexpr std::size_t batch = 256U << 10U;  // This much is written without being asked.

  // It takes what it can at once, and leaves the rest in the span.
  using Write = std::function<void(std::span<std::string_view>&)>;

  explicit Outbox(Write write) : write_(std::move(write)) {}

  void append(std::string_view bytes);

  // `bytes` must not change until `return_loans` or `flush`.
  void lend(std::string_view bytes);
  void return_loans() {
    if (!loans_.empty()) flush();
  }

  void flush();

  // Whether the last flush left something over. Then nothing more should be added.
  bool blocked() const { return stalled_since_ != never; }
  Instant stalled_since() const { return stalled_since_; }  // When a byte last went, if blocked.

  void shrink() { own_.shrink_to_fit(); }

 private:
  struct Loan {
    std::size_t after;  // How much of `own_` comes before it.
    std::string_view bytes;
  };

  void grew(std::size_t count);

  Write write_;
  std::string own_;
  std::vector<Loan> loans_;
  std::vector<std::string_view> parts_;
  std::size_t size_ = 0;
  Instant stalled_since_ = never;
};

}  // namespace drover::net
