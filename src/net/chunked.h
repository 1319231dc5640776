#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/error.h"

namespace drover::net {

// Decodes HTTP's chunked coding in place. It can stop after any byte, so a stream that waits for
// its next token keeps no buffer. It is strict: a proxy that guesses at framing can be smuggled
// through.
class ChunkedDecoder {
 public:
  struct Step {
    std::size_t consumed = 0;  // All of the input, unless the body ended within it.
    std::span<char> payload;   // The data of every chunk met, joined.
  };

  Result<Step> decode(std::span<char> input);
  bool done() const { return state_ == State::done; }

 private:
  enum class State : std::uint8_t {
    first_digit,
    size,
    after_size,
    extension,
    size_lf,
    data,
    data_cr,
    data_lf,
    trailer_start,
    trailer,
    trailer_lf,
    last_lf,
    done
  };

  bool accept(char c);
  bool accept_size(char c);
  bool expect(char c, char wanted, State next);

  State state_ = State::first_digit;
  std::uint64_t remaining_ = 0;
  std::size_t overhead_ = 0;  // Framing since the last byte of data.
};

}  // namespace drover::net
