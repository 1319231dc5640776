#include "net/connection.h"

#include <algorithm>

#include "net/head_length.h"

namespace drover::net {
namespace {

constexpr std::size_t largest_direct_read = 1U << 20U;

// Lets a TLS greeting or other noise be refused at once, instead of when a blank line fails to
// come.
bool can_start_head(char c) { return c > ' ' && c <= '~'; }

}  // namespace

Result<bool> HttpConnection::try_fill() {
  std::size_t count = 0;
  if (stream_.may_have_input()) {
    const auto read = stream_.try_read(input_.room());
    if (!read) return Failure(read.error());
    count = *read;
  }
  input_.commit(count);
  if (count > 0) return true;
  if (stream_.read_timed_out()) return fail(Cause::timeout, "read: timed out");
  return false;
}

Task<Result<>> HttpConnection::fill() {
  while (true) {
    co_await input();
    const Result<bool> filled = try_fill();
    if (!filled) co_return Failure(filled.error());
    if (*filled) co_return {};
  }
}

Task<Result<>> HttpConnection::wait_for_input() {
  while (true) {
    // Some clients end a body with a line break that its length does not count.
    const std::string_view text = input_.text();
    input_.consume(std::min(text.find_first_not_of("\r\n"), text.size()));
    if (!input_.empty()) co_return {};
    if (stream_.read_timed_out()) co_return fail(Cause::timeout, "read: timed out");
    if (auto filled = co_await fill(); !filled) co_return filled;
  }
}

Task<Result<>> HttpConnection::read_head(Head::Kind kind) {
  std::size_t length = head_length(input_.text(), 0);
  while (length == 0) {
    const std::size_t searched = input_.text().size();
    if (searched > 0 && !can_start_head(input_.text().front())) {
      co_return fail(Cause::malformed, "not valid HTTP/1.1; is one side using TLS?");
    }
    if (searched == InputBuffer::capacity) {
      co_return fail(Cause::too_large, "the headers exceed {} bytes", InputBuffer::capacity);
    }
    if (auto filled = co_await fill(); !filled) co_return filled;
    length = head_length(input_.text(), searched);
  }
  if (auto parsed = head_.parse(kind, input_.text().substr(0, length)); !parsed) co_return parsed;
  input_.consume(length);
  chunks_ = {};
  remaining_ = head_.content_length;
  body_done_ = head_.framing == Head::Framing::length && remaining_ == 0;
  co_return {};
}

Result<std::string_view> HttpConnection::take_piece() {
  std::string_view piece = input_.text();
  if (head_.framing == Head::Framing::chunked) {
    const auto step = chunks_.decode(input_.unread());
    if (!step) return Failure(step.error());
    input_.consume(step->consumed);
    body_done_ = chunks_.done();
    return std::string_view(step->payload);
  }
  if (head_.framing == Head::Framing::length) {
    piece = piece.substr(0, remaining_);
    remaining_ -= piece.size();
    body_done_ = remaining_ == 0;
  }
  input_.consume(piece.size());
  return piece;
}

Result<std::string_view> HttpConnection::try_read_piece() {
  if (input_.empty()) {
    if (const auto filled = try_fill(); !filled) {
      body_done_ =
          filled.error().cause == Cause::closed && head_.framing == Head::Framing::until_close;
      if (!body_done_) return Failure(filled.error());
    }
  }
  return take_piece();
}

Task<Result<std::string_view>> HttpConnection::read_piece() {
  while (!body_done_) {
    if (input_.empty()) co_await input();
    auto piece = try_read_piece();
    if (!piece || !piece->empty()) co_return piece;
  }
  co_return std::string_view();
}

// Fills the body's room, and says how much of it.
Task<Result<std::size_t>> HttpConnection::read_into(Body& body) {
  if (head_.framing == Head::Framing::length && input_.empty()) {
    input_.release_if_empty();
    if (body.size() > largest_direct_read) co_await Yield();
    auto count = co_await stream_.read(body.room(std::min(remaining_, largest_direct_read)));
    remaining_ -= count.value_or(0);
    body_done_ = remaining_ == 0;
    co_return count;
  }
  const auto piece = co_await read_piece();
  if (!piece) co_return Failure(piece.error());
  std::ranges::copy(*piece, body.room(piece->size()).begin());
  co_return piece->size();
}

Task<Result<>> HttpConnection::read_body(Body& body, std::size_t limit, Duration stall) {
  const auto too_large = [&] { return fail(Cause::too_large, "the body exceeds {} bytes", limit); };
  if (body_done_) co_return {};
  if (remaining_ > limit) co_return too_large();
  body.room(remaining_);
  const Instant last_chance = now() + (stall * 30);
  Instant deadline = now() + stall;
  while (!body_done_) {
    stream_.set_read_deadline(deadline);
    const auto count = co_await read_into(body);
    if (!count) co_return Failure(count.error());
    // Each byte earns a millisecond, and no more than `stall` can be saved up.
    deadline = std::min({deadline + (1ms * static_cast<long>(*count)), now() + stall, last_chance});
    if (body.size() + *count > limit) co_return too_large();
    if (!body.commit(*count)) co_return fail(Cause::busy, "too many large bodies are in memory");
  }
  input_.release_if_empty();
  co_return {};
}

Task<> HttpConnection::discard_input() {
  while (!stream_.read_timed_out()) {
    input_.consume(input_.text().size());
    if (!co_await fill()) break;
  }
}

}  // namespace drover::net
