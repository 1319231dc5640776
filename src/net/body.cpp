#include "net/body.h"

#include <algorithm>

namespace drover::net {

std::span<char> Body::room(std::size_t count) {
  if (size_ + count > capacity_) {
    capacity_ = std::max(size_ + count, capacity_ * 2);
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);  // NOLINT(*-c-arrays)
    std::ranges::copy(text(), larger.get());
    bytes_ = std::move(larger);
  }
  return {bytes_.get() + size_, count};
}

bool Body::commit(std::size_t count) {
  if (budget_ != nullptr && !budget_->take(count, size_)) return false;
  size_ += count;
  return true;
}

void Body::swap(Body& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
}

void Body::clear() {
  if (budget_ != nullptr && size_ > 0) budget_->give_back(size_);
  bytes_.reset();
  size_ = capacity_ = 0;
}

}  // namespace drover::net
