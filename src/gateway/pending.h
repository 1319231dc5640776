#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gateway/errors.h"
#include "net/body.h"
#include "routing/endpoint.h"
#include "routing/request.h"

namespace drover::gateway {

// Everything about a request that is needed only until an engine has begun to answer.
struct Pending {
  explicit Pending(std::shared_ptr<net::BodyBudget> shared) : budget(std::move(shared)) {}

  std::shared_ptr<net::BodyBudget> budget;
  net::Body body{budget.get()};
  routing::Request request;
  std::string model;  // After any rewrite.
  std::optional<routing::TokenPrompt> tokens;
  routing::Query query;
  std::vector<std::shared_ptr<routing::Endpoint>> tried;
  bool last_vanished = false;  // The last of them refused or dropped the connection.
  // They answered 500, which is their fault only if another endpoint then does better.
  std::vector<std::shared_ptr<routing::Endpoint>> suspects;
  Refusal refusal;  // Why a spare request that was evicted got no other endpoint.
};

}  // namespace drover::gateway
