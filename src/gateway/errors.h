#pragma once

#include <string>
#include <string_view>

#include "net/exchange.h"

namespace drover::gateway {

// An answer of the gateway's own, which is always an error in OpenAI's form.
struct Refusal {
  int status;
  std::string_view code;
  std::string message;
  std::string_view field;  // The body's field that is at fault, if one is.
};

// Anthropic's clients look for a `type` at the top as well.
std::string error_json(const Refusal& refusal, bool anthropic);
net::Response error_response(const Refusal& refusal, bool anthropic = false);

}  // namespace drover::gateway
