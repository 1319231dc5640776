#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/error.h"

namespace drover {

using namespace std::chrono_literals;

using Duration = std::chrono::steady_clock::duration;
using Instant = std::chrono::steady_clock::time_point;
using WallTime = std::chrono::system_clock::time_point;

inline constexpr Instant never = Instant::max();

inline WallTime wall_now() { return std::chrono::system_clock::now(); }

inline double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

// Go's spelling, which Kubernetes users know: "250ms", "1.5s", "1h30m". At most a year.
Result<Duration> parse_duration(std::string_view text);
std::string format_duration(Duration duration);

// RFC 3339. Writing is in UTC, with 0, 3 or 6 fractional digits.
Result<WallTime> parse_timestamp(std::string_view text);
std::string format_timestamp(WallTime time, int fraction_digits = 0);

}  // namespace drover
