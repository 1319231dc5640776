#include "net/chunked.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace drover::net {
namespace {

constexpr std::size_t max_chunk_overhead = 8192;

bool is_line_text(char c) { return c == '\t' || static_cast<unsigned char>(c) >= 0x20; }

}  // namespace

Result<ChunkedDecoder::Step> ChunkedDecoder::decode(std::span<char> input) {
  Step step;
  while (step.consumed < input.size() && !done()) {
    const std::span<char> rest = input.subspan(step.consumed);
    if (state_ != State::data) {
      if (!accept(rest.front())) return fail(Cause::malformed, "the chunked encoding is malformed");
      if (++overhead_ > max_chunk_overhead) {
        return fail(Cause::malformed, "chunk extensions or trailers exceed {} bytes",
                    max_chunk_overhead);
      }
      ++step.consumed;
      continue;
    }
    const std::size_t count = std::min<std::uint64_t>(remaining_, rest.size());
    if (step.payload.empty()) {
      step.payload = rest.first(count);
    } else {
      std::memmove(std::to_address(step.payload.end()), rest.data(), count);
      step.payload = {step.payload.data(), step.payload.size() + count};
    }
    step.consumed += count;
    remaining_ -= count;
    overhead_ = 0;
    if (remaining_ == 0) state_ = State::data_cr;
  }
  return step;
}

bool ChunkedDecoder::expect(char c, char wanted, State next) {
  if (c == wanted) state_ = next;
  return c == wanted;
}

bool ChunkedDecoder::accept_size(char c) {
  const int digit = hex_value(c);
  if (digit < 0 || (remaining_ >> 60U) != 0) return false;
  remaining_ = (remaining_ * 16) + digit;
  state_ = State::size;
  return true;
}

bool ChunkedDecoder::accept(char c) {
  switch (state_) {
    case State::first_digit:
      return accept_size(c);
    case State::size:
      if (hex_value(c) >= 0) return accept_size(c);
      [[fallthrough]];
    case State::after_size:
      return expect(c, '\r', State::size_lf) || expect(c, ';', State::extension) ||
             expect(c, ' ', State::after_size) || expect(c, '\t', State::after_size);
    case State::extension:
      return expect(c, '\r', State::size_lf) || is_line_text(c);
    case State::size_lf:
      return expect(c, '\n', remaining_ == 0 ? State::trailer_start : State::data);
    case State::data_cr:
      return expect(c, '\r', State::data_lf);
    case State::data_lf:
      return expect(c, '\n', State::first_digit);
    case State::trailer_start:
      state_ = State::trailer;
      return expect(c, '\r', State::last_lf) || is_line_text(c);
    case State::trailer:
      return expect(c, '\r', State::trailer_lf) || is_line_text(c);
    case State::trailer_lf:
      return expect(c, '\n', State::trailer_start);
    case State::last_lf:
      return expect(c, '\n', State::done);
    case State::data:
    case State::done:
      break;
  }
  return false;
}

}  // namespace drover::net
