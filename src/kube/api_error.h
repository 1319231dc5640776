#pragma once

#include <expected>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/json/value.hpp>

#include "base/clock.h"
#include "base/error.h"

namespace drover::kube {

// A refusal by the API server or, with no code, a failure to hear from it. After the latter a write
// may have landed. It converts to and from a plain Error.
struct ApiError : Error {
  ApiError() = default;
  ApiError(Error error) : Error(std::move(error)) {}

  // From a Status object. Anything else, such as a proxy's page, gets the usual reason for `code`.
  static ApiError from_status(const boost::json::value& status, int code);

  bool not_found() const { return reason == "NotFound"; }
  bool already_exists() const { return reason == "AlreadyExists"; }
  bool conflict() const { return reason == "Conflict"; }
  bool has_cause(std::string_view type) const;

  int code = 0;
  std::string reason;
  std::vector<std::string> causes;  // Their types, such as "DisruptionBudget".
  std::optional<Duration> retry_after;
};

template <class T = void>
using ApiResult = std::expected<T, ApiError>;
using ApiFailure = std::unexpected<ApiError>;

}  // namespace drover::kube
