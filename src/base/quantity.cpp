#include "base/quantity.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "base/text.h"

namespace drover {
namespace {

using Nanos = __int128_t;

constexpr Nanos nanos_per_unit = 1'000'000'000;
constexpr Nanos max_nanos = std::numeric_limits<std::int64_t>::max() * nanos_per_unit;
constexpr std::size_t max_quantity_length = 128;
constexpr std::array<std::string_view, 10> decimal_suffixes{"n", "u", "m", "",  "k",
                                                            "M", "G", "T", "P", "E"};
constexpr std::array<std::string_view, 7> binary_suffixes{"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};

struct Multiplier {
  int tens = 0;   // The power of 10.
  int kibis = 0;  // The power of 1024.
  bool is_exponent = false;
};

std::optional<Multiplier> parse_suffix(std::string_view suffix) {
  if (const auto* at = std::ranges::find(decimal_suffixes, suffix); at != decimal_suffixes.end()) {
    return Multiplier{.tens = static_cast<int>(at - decimal_suffixes.begin()) * 3 - 9};
  }
  if (const auto* at = std::ranges::find(binary_suffixes, suffix); at != binary_suffixes.end()) {
    return Multiplier{.kibis = static_cast<int>(at - binary_suffixes.begin())};
  }
  if (to_lower(suffix.front()) != 'e') return std::nullopt;
  suffix.remove_prefix(suffix.size() > 2 && suffix[1] == '+' && is_digit(suffix[2]) ? 2 : 1);
  const auto exponent = parse_number<int>(suffix);
  if (!exponent) return std::nullopt;
  return Multiplier{.tens = std::clamp(*exponent, -1000, 1000), .is_exponent = true};
}

// Long multiplication, which stays exact however many digits there are.
void multiply_by_1024(std::string& digits) {
  int carry = 0;
  for (std::size_t i = digits.size(); i-- > 0;) {
    carry += (digits[i] - '0') * 1024;
    digits[i] = static_cast<char>('0' + carry % 10);
    carry /= 10;
  }
  digits.insert(0, std::to_string(carry));
}

// digits * 10^shift, rounded up. Nothing if that is too large.
std::optional<Nanos> shifted(std::string digits, int shift) {
  if (shift > 0) digits.append(shift, '0');
  const std::size_t dropped = std::min<std::size_t>(std::max(-shift, 0), digits.size());
  const std::size_t kept = digits.size() - dropped;
  Nanos value = 0;
  for (std::size_t i = 0; i < kept && value <= max_nanos; ++i) value = value * 10 + digits[i] - '0';
  if (digits.find_first_not_of('0', kept) != std::string::npos) ++value;
  if (value > max_nanos) return std::nullopt;
  return value;
}

std::int64_t in_steps_of(Nanos nanos, Nanos step) {
  constexpr Nanos most = std::numeric_limits<std::int64_t>::max();
  const Nanos steps = (nanos + (nanos < 0 ? 1 - step : step - 1)) / step;
  return static_cast<std::int64_t>(std::clamp(steps, -most, most));
}

}  // namespace

Quantity::Quantity(std::int64_t units) : Quantity(units * nanos_per_unit, Notation::decimal) {}

Quantity::Quantity(Wide nanos, Notation notation)
    : nanos_(std::clamp(nanos, -max_nanos, max_nanos)), notation_(notation) {}

Result<Quantity> Quantity::parse(std::string_view text) {
  if (text.size() > max_quantity_length) {
    return fail(Cause::too_large, "a quantity has at most {} characters", max_quantity_length);
  }
  std::string_view rest = text;
  const bool negative = rest.starts_with('-');
  if (negative || rest.starts_with('+')) rest.remove_prefix(1);
  const std::string_view number = rest.substr(0, rest.find_first_not_of("0123456789."));
  const auto [whole, fraction] = cut(number, ".").value_or(std::pair(number, std::string_view()));
  std::string digits = std::string(whole).append(fraction);
  const auto multiplier = parse_suffix(rest.substr(number.size()));
  if (digits.empty() || digits.contains('.') || !multiplier) {
    return fail(Cause::malformed, "{:?} is not a quantity such as 500m, 2k or 1.5Gi", text);
  }

  for (int i = 0; i < multiplier->kibis; ++i) multiply_by_1024(digits);
  const auto nanos = shifted(digits, 9 + multiplier->tens - static_cast<int>(fraction.size()));
  if (!nanos) return fail(Cause::too_large, "{:?} is more than 2^63 - 1", text);
  const Notation notation = multiplier->is_exponent ? Notation::exponent
                            : multiplier->kibis > 0 ? Notation::binary
                                                    : Notation::decimal;
  return Quantity(negative ? -*nanos : *nanos, notation);
}

std::string Quantity::text() const {
  if (nanos_ == 0) return "0";
  std::size_t power = 0;
  const bool whole = nanos_ % nanos_per_unit == 0;
  if (notation_ == Notation::binary && whole && std::abs(units()) >= 1024) {
    std::int64_t count = units();
    for (; count % 1024 == 0; count /= 1024) ++power;
    return fmt::format("{}{}", count, binary_suffixes.at(power));
  }
  Wide count = nanos_;
  for (; count % 1000 == 0; count /= 1000) ++power;
  if (notation_ == Notation::exponent && power != 3) {
    return fmt::format("{}e{}", count, static_cast<int>(power) * 3 - 9);
  }
  return fmt::format("{}{}", count, decimal_suffixes.at(power));
}

std::int64_t Quantity::units() const { return in_steps_of(nanos_, nanos_per_unit); }
std::int64_t Quantity::millis() const { return in_steps_of(nanos_, nanos_per_unit / 1000); }

Quantity Quantity::operator+(const Quantity& other) const {
  return {nanos_ + other.nanos_, nanos_ == 0 ? other.notation_ : notation_};
}

Quantity Quantity::operator-(const Quantity& other) const { return *this + other * -1; }

Quantity Quantity::operator*(std::int64_t factor) const {
  Wide product = 0;
  if (__builtin_mul_overflow(nanos_, factor, &product)) {
    product = (nanos_ < 0) == (factor < 0) ? max_nanos : -max_nanos;
  }
  return {product, notation_};
}

}  // namespace drover
