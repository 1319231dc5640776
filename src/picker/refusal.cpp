#include "picker/refusal.h"

namespace drover::picker {
namespace {

Refusal too_many(std::string message, std::string_view dropped_reason) {
  return {429, ErrorCode::resource_exhausted, std::move(message), dropped_reason};
}

}  // namespace

Refusal Refusal::of(routing::Denial denial) {
  switch (denial) {
    case routing::Denial::no_endpoints:
      break;
    case routing::Denial::filtered_out:
      return too_many("the filters left no endpoint", "rejected-saturated");
    case routing::Denial::not_cached:
      return {412, ErrorCode::precondition_failed, "no part of the prompt is cached"};
    case routing::Denial::shed:
      return too_many("the pool is saturated, and this request may be shed", "");
    case routing::Denial::queue_full:
      return too_many("the pool is saturated, and its queue is full", "rejected-saturated");
    case routing::Denial::expired:
      return too_many("the pool stayed saturated for too long", "rejected-ttl-expired");
  }
  return unavailable("no endpoint is ready and allowed", "rejected-no-endpoints");
}

Refusal Refusal::bad_request(std::string message, int status) {
  return {status, ErrorCode::bad_request, std::move(message)};
}

Refusal Refusal::unavailable(std::string message, std::string_view dropped_reason) {
  return {503, ErrorCode::service_unavailable, std::move(message), dropped_reason};
}

Refusal Refusal::evicted() {
  return too_many("the request was evicted for one of higher priority", "evicted");
}

std::string Refusal::body() const {
  return fmt::format("inference error: {} - {}", error_code_names.at(std::to_underlying(code)),
                     message);
}

}  // namespace drover::picker
