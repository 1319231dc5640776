#pragma once

#include <list>

#include "routing/balancer.h"
#include "tests/support/check.h"

namespace drover::routing {

// Each section is a run of text that no other label gives.
inline Prompt prompt_of(const std::vector<std::pair<int, std::size_t>>& sections) {
  std::string text;
  for (const auto& [label, tokens] : sections) {
    for (std::size_t i = 0; i < tokens; ++i) text += fmt::format("{:04x}", label);
  }
  Prompt prompt;
  prompt.add_text(text, text.size());
  return prompt;
}

// One router's view of some endpoints, whose ports count from 0.
class TestRouter {
 public:
  explicit TestRouter(std::uint16_t size, FlowOptions flow = {},
                      std::unique_ptr<Policy> policy = nullptr)
      : balancer(std::move(flow), std::move(policy)) {
    for (std::uint16_t port = 0; port < size; ++port) {
      route.endpoints.push_back(
          std::make_shared<Endpoint>("", net::Origin{.address = {"10.0.0.1", port}}));
    }
    route.index_endpoints();
  }

  Endpoint& at(std::size_t port) { return *route.endpoints.at(port); }
  Assignment pick(const Query& query) { return balancer.pick(route, query).value(); }

  // The request ends at once. Gives its endpoint's port.
  std::size_t send(const Prompt& prompt) { return port_of(pick({.prompt = &prompt})); }
  Assignment& keep_open(const Prompt& prompt) {
    return open.emplace_back(pick({.prompt = &prompt, .streamed = true}));
  }

  static std::size_t port_of(const Assignment& assignment) {
    return assignment.endpoint()->origin().address.port;
  }

  std::vector<std::uint32_t> in_flight() const {
    std::vector<std::uint32_t> counts;
    counts.reserve(route.endpoints.size());
    for (const auto& endpoint : route.endpoints) counts.push_back(endpoint->in_flight());
    return counts;
  }

  Balancer balancer;
  Route route{.full_name = "m", .lane = "m"};
  std::list<Assignment> open;
};

}  // namespace drover::routing
