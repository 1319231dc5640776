#include "base/error.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace drover {
namespace {

Cause cause_of_errno(int code) {
  switch (code) {
    case ENOENT:
      return Cause::not_found;
    case ETIMEDOUT:
      return Cause::timeout;
    case ECONNRESET:
    case EPIPE:
      return Cause::closed;
    case EADDRINUSE:
    case EADDRNOTAVAIL:
    case EMFILE:
    case ENFILE:
    case ENOBUFS:
    case ENOMEM:
      return Cause::busy;
    default:
      return Cause::other;
  }
}

}  // namespace

Failure wrap(const Error& error, std::string_view context) {
  return fail(error.cause, "{}: {}", context, error.message);
}

Failure system_failure(std::string_view what, int code) {
  return fail(cause_of_errno(code), "{}: {}", what, std::generic_category().message(code));
}

void broken_invariant(std::string_view what, std::source_location where) {
  fmt::print(stderr, "drover: bug at {}:{}: {}\n", where.file_name(), where.line(), what);
  std::abort();
}

}  // namespace drover
