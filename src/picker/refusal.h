#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "routing/query.h"

namespace drover::picker {

// llm-d's names for what went wrong, as error bodies and metrics give them.
enum class ErrorCode : std::uint8_t {
  bad_request,
  precondition_failed,
  resource_exhausted,
  service_unavailable,
  internal,
  model_server_error,
};
inline constexpr std::array<std::string_view, 6> error_code_names{
    "BadRequest",         "PreconditionFailed", "ResourceExhausted",
    "ServiceUnavailable", "Internal",           "ModelServerError"};

// An answer that the picker gives in the engine's place.
struct Refusal {
  int status;
  ErrorCode code;
  std::string message;
  std::string_view dropped_reason;  // For `x-llm-d-request-dropped-reason`; may be empty.

  static Refusal of(routing::Denial denial);
  static Refusal bad_request(std::string message, int status = 400);
  static Refusal unavailable(std::string message, std::string_view dropped_reason = {});
  static Refusal evicted();

  std::string body() const;
};

}  // namespace drover::picker
