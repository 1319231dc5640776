#include "actuation/pods/go_yaml_words.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"

namespace drover::actuation {
namespace {

// Takes pieces off the front of a word.
struct Scanner {
  bool one_of(std::string_view choices) {
    if (rest.empty() || !choices.contains(rest.front())) return false;
    rest.remove_prefix(1);
    return true;
  }
  std::string_view run_of(std::string_view choices = "0123456789") {
    const std::string_view run = rest.substr(0, rest.find_first_not_of(choices));
    rest.remove_prefix(run.size());
    return run;
  }
  // One or two digits.
  std::optional<unsigned> small(unsigned most) {
    const std::string_view run = run_of();
    const auto number = parse_number<unsigned>(run);
    return run.size() <= 2 && number <= most ? number : std::nullopt;
  }

  std::string_view rest;
};

bool is_yaml_float(const std::string& text) {
  Scanner in{text};
  in.one_of("+-");
  std::size_t digits = in.run_of().size();
  if (in.one_of(".")) digits += in.run_of().size();
  if (in.one_of("eE")) {
    in.one_of("+-");
    if (in.run_of().empty()) return false;
  }
  return digits > 0 && in.rest.empty() && !std::isinf(std::strtod(text.c_str(), nullptr));
}

bool is_prefixed_integer(std::string_view text) {
  Scanner in{text};
  const bool is_signed = in.one_of("+-");
  if (!in.one_of("0")) return false;
  const int base = in.one_of("xX") ? 16 : in.one_of("oO") ? 8 : in.one_of("bB") ? 2 : 0;
  if (base == 0) return false;
  if (text.starts_with("0b")) in.one_of("+-");
  std::uint64_t number = 0;
  const char* end = std::to_address(in.rest.end());
  const auto parsed = std::from_chars(std::to_address(in.rest.begin()), end, number, base);
  const std::uint64_t most = std::uint64_t{INT64_MAX} + (text.starts_with('-') ? 1U : 0U);
  return parsed.ec == std::errc() && parsed.ptr == end && (!is_signed || number <= most);
}

bool is_base_60(std::string_view text) {
  Scanner in{text};
  in.one_of("+-");
  if (!in.one_of("0123456789")) return false;
  in.run_of("0123456789_");
  if (!in.rest.starts_with(':')) return false;
  while (in.one_of(":"))
    if (!in.small(59)) return false;
  if (in.one_of(".")) in.run_of("0123456789_");
  return in.rest.empty();
}

bool is_yaml_time(std::string_view text) {
  Scanner in{text};
  const std::string_view year = in.run_of();
  if (year.size() != 4 || !in.one_of("-")) return false;
  const std::chrono::month month(in.small(12).value_or(0));
  if (!in.one_of("-")) return false;
  const std::chrono::day day(in.small(31).value_or(0));
  if (!(std::chrono::year(parse_number<int>(year).value_or(0)) / month / day).ok()) return false;
  if (in.rest.empty()) return true;
  const bool has_zone = in.one_of("Tt");
  if (!has_zone && in.run_of(" ").empty()) return false;
  if (!in.small(23) || !in.one_of(":") || !in.small(59) || !in.one_of(":") || !in.small(59))
    return false;
  if (in.one_of(".,") && in.run_of().empty()) return false;
  if (!has_zone || in.rest == "Z") return in.rest == (has_zone ? "Z" : "");
  return in.rest.size() == 6 && in.one_of("+-") && in.small(24) && in.one_of(":") && in.small(60);
}

bool counts_as_letter(char c) { return is_letter(c) || static_cast<unsigned char>(c) >= 0x80; }

// The digits at `from`, after those of `lead`, and where they end.
std::pair<std::int64_t, std::size_t> digits_at(std::string_view text, std::size_t from,
                                               std::uint64_t lead) {
  for (; from < text.size() && is_digit(text[from]); ++from)
    lead = lead * 10 + static_cast<std::uint64_t>(text[from] - '0');
  return {static_cast<std::int64_t>(lead), from};
}

}  // namespace

bool reads_as_other_type(std::string_view text) {
  static const auto words = split(
      "y Y yes Yes YES true True TRUE on On ON n N no No NO false False FALSE off Off OFF ~ null "
      "Null NULL .nan .NaN .NAN .inf .Inf .INF +.inf +.Inf +.INF -.inf -.Inf -.INF",
      ' ');
  if (text.empty() || std::ranges::contains(words, text)) return true;
  if (!Scanner{text}.one_of("+-.0123456789")) return false;
  std::string bare(text);
  // After a leading dot, an underscore may only stand between digits.
  const auto is_stray = [](char a, char b) {
    return (a == '_' && !is_digit(b)) || (b == '_' && !is_digit(a));
  };
  if (text.starts_with('.') &&
      (text.ends_with('_') || std::ranges::adjacent_find(text, is_stray) != text.end()))
    return false;
  std::erase(bare, '_');
  return is_yaml_float(bare) || is_prefixed_integer(bare) || is_base_60(text) || is_yaml_time(text);
}

bool yaml_key_before(std::string_view a, std::string_view b) {
  const auto at = static_cast<std::size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  if (at == a.size() || at == b.size()) return a.size() < b.size();
  if (counts_as_letter(a[at]) != counts_as_letter(b[at])) return counts_as_letter(b[at]);
  if (!counts_as_letter(a[at])) {
    // A zero that follows other digits is not a leading one.
    const std::size_t before = a.substr(0, at).find_last_not_of('0');
    const bool is_inside = (a[at] == '0' || b[at] == '0') && before < at && is_digit(a[before]);
    const auto in_a = digits_at(a, at, is_inside ? 1 : 0);
    const auto in_b = digits_at(b, at, is_inside ? 1 : 0);
    if (in_a != in_b) return in_a < in_b;
  }
  return a < b;
}

}  // namespace drover::actuation
