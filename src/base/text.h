#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"

// ASCII helpers that ignore the locale.
namespace drover {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_letter(char c) { return is_lower(to_lower(c)); }
constexpr bool is_alphanumeric(char c) { return is_digit(c) || is_letter(c); }

std::string lower_case(std::string_view text);

// -1 for anything but a hexadecimal digit.
constexpr int hex_value(char c) {
  if (is_digit(c)) return c - '0';
  const char lower = to_lower(c);
  return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

constexpr bool equals_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, to_lower, to_lower);
}

std::string_view trim(std::string_view text);

// Trimmed parts, without the empty ones.
std::vector<std::string_view> split(std::string_view text, char separator);

// What comes before and after the first `separator`, if there is one.
std::optional<std::pair<std::string_view, std::string_view>> cut(std::string_view text,
                                                                 std::string_view separator);

// At most `limit` bytes, not ending inside a UTF-8 character.
std::string_view truncate(std::string_view text, std::size_t limit);

// Without the byte order mark that some editors put first.
std::string_view without_bom(std::string_view text);

// With every byte that is not part of a UTF-8 character replaced by '?'.
std::string valid_utf8(std::string_view text);

std::string base64_encode(std::string_view bytes);
Result<std::string> base64_decode(std::string_view text);  // Skips white space.

// The whole of `text` must be the number.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const char* end = std::to_address(text.end());
  const auto parsed = std::from_chars(std::to_address(text.begin()), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return value;
}

// A hash map that is searched by string_view without a copy.
struct StringHash : std::hash<std::string_view> {
  using is_transparent = void;
};
template <class T>
using StringMap = std::unordered_map<std::string, T, StringHash, std::equal_to<>>;

}  // namespace drover
