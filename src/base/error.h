#pragma once

#include <cerrno>
#include <cstdint>
#include <expected>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace drover {

// The failures that callers tell apart. Everything else is `other`, and only its message matters.
enum class Cause : std::uint8_t {
  other,
  timeout,
  closed,
  malformed,
  too_large,
  not_found,
  busy,         // Something of ours has run out, such as descriptors or a budget.
  unreachable,  // No connection was made, so nothing was sent.
};

struct Error {
  std::string message;  // For people: names what failed and why, with no secret in it.
  Cause cause = Cause::other;
};

template <class T = void>
using Result = std::expected<T, Error>;
using Failure = std::unexpected<Error>;

template <class... Args>
Failure fail(Cause cause, fmt::format_string<Args...> format, Args&&... args) {
  return Failure(Error{fmt::format(format, std::forward<Args>(args)...), cause});
}

template <class... Args>
Failure fail(fmt::format_string<Args...> format, Args&&... args) {
  return fail(Cause::other, format, std::forward<Args>(args)...);
}

// "context: message", with the cause kept.
Failure wrap(const Error& error, std::string_view context);

// "what: No such file or directory".
Failure system_failure(std::string_view what, int code = errno);

[[noreturn]] void broken_invariant(std::string_view what,
                                   std::source_location where = std::source_location::current());

// For what cannot happen, in every build. Bad input gets an Error instead.
inline void ensure(bool holds, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) broken_invariant(what, where);
}

}  // namespace drover
