#include "kube/api_error.h"

#include <algorithm>

#include "base/text.h"
#include "kube/json_text.h"

namespace drover::kube {
namespace {

// NotFound and Conflict make callers act, so they are never guessed from a proxy's bare code.
std::string_view usual_reason(int code) {
  switch (code) {
    case 400:
      return "BadRequest";
    case 401:
      return "Unauthorized";
    case 403:
      return "Forbidden";
    case 410:
      return "Gone";
    case 429:
      return "TooManyRequests";
    case 503:
      return "ServiceUnavailable";
    case 504:
      return "Timeout";
    default:
      return "Unknown";
  }
}

}  // namespace

ApiError ApiError::from_status(const boost::json::value& status, int code) {
  constexpr std::size_t max_message = 4096;
  boost::system::error_code absent;
  ApiError error;
  error.code = code;
  if (string_at(status, "/kind") == "Status") {
    error.reason = string_at(status, "/reason");
    error.message = truncate(string_at(status, "/message"), max_message);
    const auto* stated = status.find_pointer("/code", absent);
    if (stated && stated->is_int64()) error.code = static_cast<int>(stated->get_int64());
    const auto* causes = status.find_pointer("/details/causes", absent);
    if (causes && causes->is_array()) {
      for (const auto& each : causes->get_array()) {
        error.causes.emplace_back(string_at(each, "/reason"));
      }
    }
  }
  if (error.reason.empty()) error.reason = usual_reason(error.code);
  if (error.message.empty()) error.message = "the request was refused";
  error.message += fmt::format(" ({} {})", error.code, error.reason);
  error.cause = error.not_found()   ? Cause::not_found
                : error.code == 429 ? Cause::busy
                                    : Cause::other;
  return error;
}

bool ApiError::has_cause(std::string_view type) const {
  return std::ranges::contains(causes, type);
}

}  // namespace drover::kube
