#pragma once

#include <string>
#include <string_view>

#include "agents/access.h"
#include "agents/launcher/instances.h"
#include "base/backoff.h"
#include "net/exchange.h"
#include "net/tokens.h"

namespace drover::agents::launcher {

// An error as FastAPI words it.
net::Response refusal(int status, std::string_view message);

// The HTTP API of llm-d's launcher.
class Routes {
 public:
  Routes(Instances& instances, Token token) : instances_(&instances), token_(std::move(token)) {}

  Task<> serve(net::Exchange& exchange);

 private:
  Task<net::Response> answer(net::Exchange& exchange, bool admitted);
  Task<net::Response> answer_for_all(net::Exchange& exchange);
  Task<net::Response> answer_for_one(net::Exchange& exchange, std::string_view route);
  Task<net::Response> list(const net::Head& request);
  Task<net::Response> create(net::Exchange& exchange, std::string id);
  Task<> watch(net::Exchange& exchange);
  boost::json::object counts() const;

  Instances* instances_;
  Token token_;
  Random random_ = fresh_random();
  std::string epoch_ = net::new_uuid(random_);
  net::BodyBudget budget_{16U << 20U};
};

}  // namespace drover::agents::launcher
