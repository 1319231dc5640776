#include "net/grpc_call.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace drover::net {
namespace {

// An output buffer up to this size is kept between messages, and is not counted.
constexpr std::size_t small_output = 8192;

}  // namespace

GrpcCall::~GrpcCall() {
  handler_.reset();
  if (held_ > 0) link_->limits.budget->give_back(held_);
}

void GrpcCall::touch() {
  if (is_linked()) return;
  link_->touched.push_back(*this);
  link_->wake->notify_all();
}

void GrpcCall::finish(GrpcCode code, std::string message) {
  if (status_) return;
  status_.emplace(code, std::move(message));
  set_patience(link_->limits.patience);  // For the client to take the rest.
  touch();
}

void GrpcCall::receive(std::string_view bytes) {
  active_at_ = now();
  while (!bytes.empty() && !status_) {
    const bool at_prefix = partial_.size() == 0 && bytes.size() >= prefix_size;
    const auto size = at_prefix ? size_after(bytes) : std::nullopt;
    if (size && prefix_size + *size <= bytes.size()) {
      handler_->on_message(bytes.substr(prefix_size, *size));
      bytes.remove_prefix(prefix_size + *size);
    } else if (!status_) {
      gather(bytes);
    }
  }
  if (status_) partial_.clear();
}

// Takes bytes up to the end of the prefix, or else of the message.
void GrpcCall::gather(std::string_view& bytes) {
  const std::size_t missing = expected_ - partial_.size();
  const std::string_view piece = bytes.substr(0, missing);
  bytes.remove_prefix(piece.size());
  std::ranges::copy(piece, partial_.room(missing).begin());
  if (!partial_.commit(piece.size())) {
    finish(GrpcCode::resource_exhausted, "too many bytes are buffered");
    return;
  }
  if (partial_.size() == prefix_size) expected_ += size_after(partial_.text()).value_or(0);
  if (status_ || partial_.size() < expected_) return;
  handler_->on_message(partial_.text().substr(prefix_size));
  partial_.clear();
  expected_ = prefix_size;
}

std::optional<std::size_t> GrpcCall::size_after(std::string_view prefix) {
  std::uint32_t size = 0;
  std::memcpy(&size, prefix.data() + 1, sizeof size);
  size = std::byteswap(size);
  if (prefix.front() == 1) {
    finish(GrpcCode::unimplemented, "compressed messages are not supported");
  } else if (prefix.front() != 0) {
    finish(GrpcCode::internal, "a message does not begin with gRPC's prefix");
  } else if (size > link_->limits.max_receive) {
    finish(GrpcCode::resource_exhausted,
           fmt::format("received a message of {} bytes, and the limit is {}", size,
                       link_->limits.max_receive));
  }
  return status_ ? std::nullopt : std::optional<std::size_t>(size);
}

void GrpcCall::half_close() {
  if (partial_.size() > 0) finish(GrpcCode::internal, "the stream ended inside a message");
  if (!status_) handler_->on_half_close();
}

void GrpcCall::seal(std::size_t start) {
  const std::size_t size = output_.size() - start - prefix_size;
  if (size > link_->limits.max_send) {
    output_.resize(start);
    finish(GrpcCode::resource_exhausted,
           fmt::format("cannot send a message of {} bytes, as the limit is {}", size,
                       link_->limits.max_send));
    return;
  }
  const std::uint32_t big_endian = std::byteswap(static_cast<std::uint32_t>(size));
  std::memcpy(output_.data() + start + 1, &big_endian, sizeof big_endian);
  touch();
}

void GrpcCall::mark_sent(std::size_t count) {
  sent_ += count;
  active_at_ = now();
  touch();
}

bool GrpcCall::hold_unsent() {
  if (sent_ >= unsent().size()) {  // Moving the rest costs less than sending did.
    output_.erase(0, std::exchange(sent_, 0));
    if (output_.capacity() > std::max(small_output, 2 * output_.size())) output_.shrink_to_fit();
  }
  BodyBudget* budget = link_->limits.budget;
  const std::size_t size =
      budget != nullptr && unsent().size() > small_output ? unsent().size() : 0;
  if (size > held_ && !budget->take(size - held_, held_)) return false;
  if (size < held_) budget->give_back(held_ - size);
  held_ = size;
  return true;
}

std::string_view GrpcHead::get(std::string_view name) const {
  const auto found = std::ranges::find(headers, name, &Header::name);
  return found == headers.end() ? "" : found->value;
}

}  // namespace drover::net
