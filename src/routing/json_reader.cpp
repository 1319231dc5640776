#include "routing/json_reader.h"

#include <algorithm>

#include "base/text.h"
#include "routing/avx2.h"

namespace drover::routing {
namespace {

constexpr const char* too_deep = "it is nested more than 128 levels deep";
static_assert(JsonReader::max_depth == 128 && JsonReader::slack >= 2 * avx2::stride);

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
  for (++at_;;) {
    if (out > limit) dropped += std::exchange(out, limit) - limit;
    if (end_ - at_ > avx2::stride && avx2::available()) {
      // Decoding never lengthens text, so input that would fit is safe to take.
      const char* last = at_ + std::min(end_ - at_ - avx2::stride - 1, limit - out);
      const auto reached = avx2::decode_text({at_, out}, last, simple_escapes.data());
      at_ = reached.from;
      out = reached.to;
    }
    const char c = current();
    if (c == '"' || static_cast<unsigned char>(c) < 0x20) break;
    if (c == '\\') {
      out = unescape(out);
    } else {
      *out++ = *at_++;
    }
  }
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
  if (const char meant =
          end_ - at_ > 1 ? simple_escapes[static_cast<unsigned char>(at_[1])] : '\0') {
    at_ += 2;
    *out++ = meant;
    return out;
  }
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
