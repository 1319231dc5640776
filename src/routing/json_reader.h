#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace drover::routing {

// Walks JSON text once, front to back, checking all of RFC 8259's grammar and allocating nothing.
// Unlike a parser that builds a tree, it takes numbers of any size and unpaired surrogates, knows
// where each value stands, and needs no memory for a body of 64 MiB. It does not check UTF-8.
//
// After the first error every call does nothing, so callers ask once, at the end.
class JsonReader {
 public:
  static constexpr int max_depth = 128;

  // How far past its capacity `string` may scribble.
  static constexpr std::size_t slack = 128;

  enum class Kind : std::uint8_t { object, array, string, number, literal };

  explicit JsonReader(std::string_view text)
      : begin_(text.data()), at_(begin_), end_(begin_ + text.size()) {}

  // Of the next value, which `offset` then points to.
  Kind peek();
  std::size_t offset() const { return at_ - begin_; }

  // for (bool more = reader.enter(); more; more = reader.next('}')) { reader.key(); ...a value... }
  bool enter();
  bool next(char closer);

  // Its first 64 bytes, valid until the next key is read.
  std::string_view key();

  // Stores as much of the decoded string as fits, and returns its whole length.
  std::size_t string(char* out, std::size_t capacity);

  // As written.
  std::string_view number();
  std::string_view literal();

  void skip_value();

  // Checks that only white space is left, and reports the first error.
  Result<> finish();

 private:
  char current() const { return at_ == end_ ? '\0' : *at_; }
  void skip_space();
  bool skip_digits();
  char* unescape(char* out);
  int hex_unit(const char* digits) const;
  void reject(const char* problem);

  const char* begin_;
  const char* at_;
  const char* end_;
  int depth_ = 0;
  const char* problem_ = nullptr;
  std::size_t problem_offset_ = 0;
  std::array<char, 64 + slack> key_{};
};

}  // namespace drover::routing
