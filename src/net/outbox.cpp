#include "net/outbox.h"

namespace drover::net {
namespace {

constexpr std::size_t smallest_loan = 8192;

}  // namespace

void Outbox::append(std::string_view bytes) {
  own_ += bytes;
  grew(bytes.size());
}

void Outbox::lend(std::string_view bytes) {
  if (bytes.size() < smallest_loan) {
    own_ += bytes;
  } else {
    loans_.emplace_back(own_.size(), bytes);
  }
  grew(bytes.size());
}

void Outbox::grew(std::size_t count) {
  size_ += count;
  if (size_ >= batch) flush();
}

void Outbox::flush() {
  if (size_ == 0) return;
  const std::string_view own = own_;
  std::size_t start = 0;
  parts_.clear();
  parts_.reserve((2 * loans_.size()) + 1);
  for (const Loan& loan : loans_) {
    parts_.push_back(own.substr(start, loan.after - start));
    parts_.push_back(loan.bytes);
    start = loan.after;
  }
  parts_.push_back(own.substr(start));

  std::span<std::string_view> rest = parts_;
  write_(rest);
  std::size_t left = 0;
  for (const std::string_view part : rest) left += part.size();
  if (left == 0) {
    own_.clear();
  } else if (left < size_ || !loans_.empty()) {
    std::string kept;
    kept.reserve(left);
    for (const std::string_view part : rest) kept += part;
    own_ = std::move(kept);
  }
  if (left < size_ || !blocked()) stalled_since_ = left > 0 ? now() : never;
  loans_.clear();
  size_ = left;
}

}  // namespace drover::net
