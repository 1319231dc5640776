#pragma once

#include <functional>
#include <ostream>
#include <source_location>
#include <stdexcept>
#include <string>
#include <type_traits>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include "base/async.h"
#include "base/error.h"

namespace drover {

inline std::ostream& operator<<(std::ostream& out, const Error& error) {
  return out << error.message;
}

// The value, or the end of the test. Unlike ASSERT_*, it works inside a coroutine.
template <class T, class E>
T must(std::expected<T, E> result, std::source_location where = std::source_location::current()) {
  if (!result) {
    throw std::runtime_error(
        fmt::format("{}:{}: {}", where.file_name(), where.line(), result.error().message));
  }
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

template <class T>
T must(std::optional<T> value, std::source_location where = std::source_location::current()) {
  if (!value)
    throw std::runtime_error(fmt::format("{}:{}: no value", where.file_name(), where.line()));
  return std::move(*value);
}

// The error's message, or "no error".
template <class T, class E>
std::string error_of(const std::expected<T, E>& result) {
  return result ? "no error" : result.error().message;
}

// Runs the loop until the condition holds. False if it still does not after `limit`.
inline bool eventually(const std::function<bool()>& condition, Duration limit = 30s) {
  const Instant deadline = now() + limit;
  while (!condition()) {
    if (now() >= deadline) return false;
    block_on(sleep_for(2ms));
  }
  return true;
}

}  // namespace drover
