#include "routing/json_reader.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace drover::routing {
namespace {

constexpr std::ptrdiff_t stride = 32;
constexpr const char* too_deep = "it is nested more than 128 levels deep";
static_assert(JsonReader::max_depth == 128 && JsonReader::slack >= stride + 4);

bool needs_attention(char c) {
  return c == '"' || c == '\\' || static_cast<unsigned char>(c) < 0x20;
}

// Copies up to `stride` bytes, and counts those before the first that needs attention.
std::ptrdiff_t copy_plain(const char* from, const char* end, char* to) {
#ifdef __SSE2__
  // NOLINTBEGIN(portability-simd-intrinsics)
  if (end - from >= stride) [[likely]] {
    const auto half = [&](int offset) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + offset));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + offset), bytes);
      // Flipping one bit turns '"' into 0x20 and keeps control characters below it.
      const __m128i flipped = _mm_xor_si128(bytes, _mm_set1_epi8(0x02));
      const __m128i low = _mm_cmpeq_epi8(_mm_min_epu8(flipped, _mm_set1_epi8(0x20)), flipped);
      const __m128i backslash = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'));
      return static_cast<std::uint32_t>(_mm_movemask_epi8(_mm_or_si128(low, backslash)));
    };
    const std::uint32_t found = half(0) | (half(16) << 16U);
    return found == 0 ? stride : std::countr_zero(found);
  }
  // NOLINTEND(portability-simd-intrinsics)
#endif
  const char* stop = std::find_if(from, from + std::min(end - from, stride), needs_attention);
  std::copy(from, stop, to);
  return stop - from;
}

// What follows a backslash, to the byte that it means; 0 for `u` and for mistakes.
constexpr auto simple_escapes = [] {
  std::array<char, 256> table{};
  constexpr std::string_view written = "\"\\/bfnrt";
  constexpr std::string_view meant = "\"\\/\b\f\n\r\t";
  for (std::size_t i = 0; i < written.size(); ++i) table.at(written[i]) = meant[i];
  return table;
}();

char* put_utf8(std::uint32_t code, char* out) {
  if (code < 0x80) {
    *out++ = static_cast<char>(code);
    return out;
  }
  const unsigned following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  *out++ = static_cast<char>((0xFF80U >> following) | (code >> (6 * following)));
  for (unsigned i = following; i-- > 0;) {
    *out++ = static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
  }
  return out;
}

}  // namespace

void JsonReader::reject(const char* problem) {
  if (problem_ == nullptr) {
    problem_ = at_ == end_ ? "it ends too soon" : problem;
    problem_offset_ = offset();
  }
  at_ = end_;
}

void JsonReader::skip_space() {
  while (at_ != end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t')) ++at_;
}

JsonReader::Kind JsonReader::peek() {
  skip_space();
  const char c = current();
  if (c == '"') return Kind::string;
  if (c == '{') return Kind::object;
  if (c == '[') return Kind::array;
  return c == '-' || is_digit(c) ? Kind::number : Kind::literal;
}

bool JsonReader::enter() {
  const char closer = current() == '{' ? '}' : ']';
  if (depth_ == max_depth || at_ == end_) {
    reject(too_deep);
    return false;
  }
  ++at_;
  skip_space();
  const bool empty = current() == closer;
  if (empty) {
    ++at_;
  } else {
    ++depth_;
  }
  return !empty;
}

bool JsonReader::next(char closer) {
  skip_space();
  const char c = current();
  if (c != ',' && c != closer) {
    reject(closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
    return false;
  }
  ++at_;
  if (c == closer) --depth_;
  return c == ',';
}

std::string_view JsonReader::key() {
  if (peek() != Kind::string) {
    reject("expected a key in double quotes");
    return {};
  }
  const std::size_t capacity = key_.size() - slack;
  const std::size_t length = string(key_.data(), capacity);
  skip_space();
  if (current() == ':') {
    ++at_;
  } else {
    reject("expected ':'");
  }
  return {key_.data(), std::min(length, capacity)};
}

std::size_t JsonReader::string(char* out, std::size_t capacity) {
  char* const first = out;
  char* const limit = out + capacity;
  std::size_t dropped = 0;
  // Locals, because a store through a char pointer makes the compiler reload every member.
  const char* at = at_ + 1;
  const char* const end = end_;
  while (true) {
    if (out > limit) [[unlikely]] {
      dropped += out - limit;
      out = limit;
    }
    const std::ptrdiff_t plain = copy_plain(at, end, out);
    if (plain == stride) {  // A branch, so that the next load need not wait for this count.
      at += stride;
      out += stride;
      continue;
    }
    at += plain;
    out += plain;
    if (at == end || *at != '\\') break;
    const char meant = end - at > 1 ? simple_escapes[static_cast<unsigned char>(at[1])] : '\0';
    if (meant != '\0') {
      *out++ = meant;
      at += 2;
    } else {
      at_ = at;
      out = unescape(out);
      at = at_;
    }
  }
  at_ = at;
  if (current() == '"') {
    ++at_;
  } else {
    reject("a string holds an unescaped control character");
  }
  return dropped + (out - first);
}

// The value of "\uXXXX", or -1.
int JsonReader::hex_unit(const char* digits) const {
  if (end_ - digits < 6 || digits[0] != '\\' || digits[1] != 'u') return -1;
  int unit = 0;
  for (const char c : std::string_view(digits + 2, 4)) {
    const int value = hex_value(c);
    if (value < 0) return -1;
    unit = (unit * 16) + value;
  }
  return unit;
}

char* JsonReader::unescape(char* out) {
  int code = hex_unit(at_);
  if (code < 0) {
    reject("a string holds a bad escape");
    return out;
  }
  at_ += 6;
  if (code >= 0xD800 && code <= 0xDFFF) {
    const int low = code < 0xDC00 ? hex_unit(at_) : -1;
    const bool paired = low >= 0xDC00 && low <= 0xDFFF;
    code = paired ? 0x10000 + ((code - 0xD800) * 0x400) + (low - 0xDC00) : 0xFFFD;
    if (paired) at_ += 6;
  }
  return put_utf8(code, out);
}

bool JsonReader::skip_digits() {
  const char* start = at_;
  while (is_digit(current())) ++at_;
  return at_ != start;
}

std::string_view JsonReader::number() {
  const char* start = at_;
  const auto accept = [this](std::string_view choices) {
    const bool found = std::ranges::find(choices, current()) != choices.end();
    if (found) ++at_;
    return found;
  };
  accept("-");
  bool valid = accept("0") || skip_digits();
  if (valid && accept(".")) valid = skip_digits();
  if (valid && accept("eE")) {
    accept("+-");
    valid = skip_digits();
  }
  if (valid) return {start, at_};
  reject("expected a digit");
  return {};
}

std::string_view JsonReader::literal() {
  for (const std::string_view word : {"true", "false", "null"}) {
    if (std::string_view(at_, end_).starts_with(word)) {
      at_ += word.size();
      return word;
    }
  }
  reject("expected a value");
  return {};
}

void JsonReader::skip_value() {
  switch (peek()) {
    case Kind::object:
      for (bool more = enter(); more; more = next('}')) {
        key();
        skip_value();
      }
      break;
    case Kind::array:
      for (bool more = enter(); more; more = next(']')) skip_value();
      break;
    case Kind::string:
      string(key_.data() + key_.size() - slack, 0);
      break;
    case Kind::number:
      number();
      break;
    case Kind::literal:
      literal();
      break;
  }
}

Result<> JsonReader::finish() {
  skip_space();
  if (at_ != end_) reject("more text follows the value");
  if (problem_ == nullptr) return {};
  return fail(problem_ == too_deep ? Cause::too_large : Cause::malformed, "at byte {}, {}",
              problem_offset_, problem_);
}

}  // namespace drover::routing
