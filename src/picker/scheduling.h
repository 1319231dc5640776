#pragma once

#include <expected>
#include <memory>
#include <string>

#include "picker/account.h"
#include "picker/inbound.h"
#include "picker/worker.h"
#include "routing/request.h"

namespace drover::picker {

// How much of a request's body the picker has been shown.
enum class BodyView : std::uint8_t {
  absent,  // It has none, so it is no inference and skips flow control.
  hidden,  // Envoy needs the endpoint before it would show it.
  start,   // Perhaps not all of it.
  whole,
};

// A request on its way to an endpoint.
struct Errand {
  std::string_view pool;
  std::shared_ptr<const Inbound> inbound;
  BodyView view;
  bool first_byte_shows;  // The response's body passes through the picker as it is made.
  Account& account;
  bool& waiting;  // Set while flow control holds it.
};

struct Decision {
  routing::Assignment assignment;
  std::shared_ptr<const routing::Route> pool;
  routing::Request request;     // Empty for a body that was not read.
  std::string rewritten_model;  // Empty unless it differs from the request's.
};

// Reads the request, applies its pool's rules, and waits for its turn.
Task<std::expected<Decision, Refusal>> schedule(Worker& worker, Errand errand);

}  // namespace drover::picker
