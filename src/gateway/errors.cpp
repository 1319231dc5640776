#include "gateway/errors.h"

#include <boost/json.hpp>

#include "base/text.h"

namespace drover::gateway {
namespace {

std::string_view error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

}  // namespace

std::string error_json(const Refusal& refusal, bool anthropic) {
  boost::json::object details{{"message", valid_utf8(refusal.message)},
                              {"type", error_type(refusal.status)},
                              {"param", nullptr},
                              {"code", refusal.code}};
  if (!refusal.field.empty()) details["param"] = refusal.field;
  boost::json::object body;
  if (anthropic) body["type"] = "error";
  body["error"] = std::move(details);
  return boost::json::serialize(body);
}

net::Response error_response(const Refusal& refusal, bool anthropic) {
  net::Response response{refusal.status, "application/json", error_json(refusal, anthropic)};
  if (refusal.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (refusal.status == 429 || refusal.status == 503)
    response.headers.emplace_back("Retry-After", "1");
  return response;
}

}  // namespace drover::gateway
