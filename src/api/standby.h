#pragma once

#include <string_view>

#include "base/clock.h"

// How pools and pods tell the routers about models that sleep. docs/scale-to-zero.md lists these.
namespace drover::api::standby {

// Annotations on a pool: the model that it offers even with no pod, and how long to wait for one.
inline constexpr std::string_view model_key = "drover.dev/wakes-for";
inline constexpr std::string_view timeout_key = "drover.dev/wake-timeout";
inline constexpr Duration usual_timeout = 10min;
inline constexpr Duration longest_timeout = 1h;

}  // namespace drover::api::standby
