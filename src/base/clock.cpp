#include "base/clock.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <optional>

#include "base/text.h"

namespace drover {
namespace {

std::string_view take_while(std::string_view& text, bool (*wanted)(char)) {
  const auto length =
      static_cast<std::size_t>(std::ranges::find_if_not(text, wanted) - text.begin());
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(length);
  return taken;
}

bool is_decimal(char c) { return is_digit(c) || c == '.'; }

// `shape` has a 0 where a digit belongs.
bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char c, char wanted) {
    return wanted == '0' ? is_digit(c) : to_lower(c) == wanted;
  });
}

int digits_at(std::string_view text, std::size_t offset, std::size_t count = 2) {
  return parse_number<int>(text.substr(offset, count)).value_or(0);
}

std::optional<std::chrono::minutes> parse_zone(std::string_view zone) {
  if (has_shape(zone, "z")) return 0min;
  if (!has_shape(zone, "+00:00") && !has_shape(zone, "-00:00")) return std::nullopt;
  const std::chrono::minutes offset((digits_at(zone, 1) * 60) + digits_at(zone, 4));
  return zone.front() == '-' ? -offset : offset;
}

}  // namespace

Result<Duration> parse_duration(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, double>, 6> units{
      {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}}};
  if (text == "0") return Duration::zero();
  double seconds = 0;
  std::string_view rest = text;
  do {
    const auto amount = parse_number<double>(take_while(rest, is_decimal));
    const std::string_view name = take_while(rest, [](char c) { return !is_decimal(c); });
    const auto* unit = std::ranges::find(units, name, &std::pair<std::string_view, double>::first);
    if (!amount || unit == units.end()) {
      return fail(Cause::malformed, "{:?} is not a duration such as 250ms, 30s or 1h30m", text);
    }
    seconds += *amount * unit->second;
  } while (!rest.empty());
  if (seconds > 366 * 86400) return fail(Cause::too_large, "{:?} is more than a year", text);
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

std::string format_duration(Duration duration) {
  const double seconds = to_seconds(duration);
  // At these sizes {:g} would round whole seconds, or write an exponent that nothing can read.
  if (duration >= 24h) return fmt::format("{:.0f}s", seconds);
  if (duration > Duration() && duration < 1us) return fmt::format("{}ns", duration / 1ns);
  return duration < 1s ? fmt::format("{:g}ms", seconds * 1000) : fmt::format("{:g}s", seconds);
}

Result<WallTime> parse_timestamp(std::string_view text) {
  namespace chrono = std::chrono;
  const auto invalid = [&] { return fail(Cause::malformed, "{:?} is not an RFC 3339 time", text); };
  constexpr std::string_view shape = "0000-00-00t00:00:00";
  if (!has_shape(text.substr(0, shape.size()), shape)) return invalid();

  std::string_view rest = text.substr(shape.size());
  std::string nanos;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    nanos = take_while(rest, is_digit);
    if (nanos.empty()) return invalid();
  }
  nanos.resize(9, '0');

  const auto zone = parse_zone(rest);
  const auto date = chrono::year(digits_at(text, 0, 4)) / digits_at(text, 5) / digits_at(text, 8);
  const chrono::hours hour(digits_at(text, 11));
  const chrono::minutes minute(digits_at(text, 14));
  const chrono::seconds second(digits_at(text, 17));
  if (!zone || !date.ok() || hour > 23h || minute > 59min || second > 60s) return invalid();
  // Nanoseconds in 64 bits span only these years. Go writes year 1 for an unset time.
  if (date.year() < chrono::year(1700)) return WallTime();
  const chrono::sys_days day = std::min(date, chrono::year(2200) / 1 / 1);
  return day + hour + minute + second - *zone + chrono::nanoseconds(digits_at(nanos, 0, 9));
}

std::string format_timestamp(WallTime time, int fraction_digits) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t seconds = std::chrono::system_clock::to_time_t(whole);
  std::tm utc{};
  ::gmtime_r(&seconds, &utc);
  std::string text = fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}", utc.tm_year + 1900,
                                 utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec);
  if (fraction_digits > 0) {
    text += fmt::format(".{:09}", (time - whole) / 1ns).substr(0, 1 + fraction_digits);
  }
  return text + 'Z';
}

}  // namespace drover
