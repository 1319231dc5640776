#pragma once

#include <deque>

#include "discovery/router_config.h"
#include "routing/balancer.h"
#include "tests/support/check.h"

namespace drover::routing {

inline Result<discovery::RouterConfig> load_config(std::string_view body) {
  return discovery::parse_router_config(
      fmt::format("apiVersion: llm-d.ai/v1alpha1\nkind: EndpointPickerConfig\n{}", body));
}

// Prompts of one letter share their start.
inline Prompt prompt_of(std::size_t tokens, char letter = 'a') {
  const std::string text(tokens * bytes_per_token, letter);
  Prompt prompt;
  prompt.add_text(text, text.size());
  return prompt;
}

// An endpoint as a test describes it. Its requests are all ours.
struct Pod {
  std::uint32_t waiting = 0;
  std::uint32_t running = 0;
  double cache_use = 0;
  std::uint32_t cached = 0;   // Tokens of `prompt_of`.
  std::uint32_t pending = 0;  // Tokens to prefill.
  std::uint32_t held = 0;     // Tokens of the prompts in flight.
  bool stale = false;
  engine::Labels labels;
  std::optional<engine::Adapters> adapters;
};

// Endpoints named a, b, c and so on, behind a configuration's policy.
class Fleet {
 public:
  Fleet(std::string_view config, const std::vector<Pod>& pods)
      : balancer({}, must(load_config(config)).policy) {
    balancer.policy().emit_scores = true;
    for (const Pod& pod : pods) add(pod);
  }

  Admission pick() {
    return balancer.pick(route, {.prompt = &prompt, .model = model, .headers = headers});
  }

  // The endpoint's name. The request ends at once, or with `hold` only when `held` is cleared.
  std::string send() { return pick().value().endpoint()->name(); }
  std::string hold() { return held.emplace_back(pick().value()).endpoint()->name(); }

  // Of those that pass the filters, in the order of their names.
  std::vector<double> scores() {
    return std::ranges::to<std::vector>(std::views::values(scored()));
  }
  std::string kept() { return std::ranges::to<std::string>(std::views::keys(scored())); }

  Loop loop{Loop::Time::simulated};
  Balancer balancer;
  Route route;
  Prompt prompt = prompt_of(1024);
  std::string model = "m";
  std::vector<net::Header> headers;
  std::deque<Assignment> held;

 private:
  std::map<char, double> scored() {
    std::map<char, double> by_name;
    if (const Admission admission = pick()) {
      for (const auto& [address, score] : admission->directions().scores)
        by_name[address.front()] = score;
    }
    return by_name;
  }

  void add(const Pod& pod) {
    const std::string name(1, static_cast<char>('a' + route.endpoints.size()));
    route.endpoints.push_back(std::make_shared<Endpoint>(name, net::Origin{.address = {name, 80}}));
    Endpoint& endpoint = *route.endpoints.back();
    balancer.describe(endpoint, {.id = "ns/" + name + "-rank-0", .labels = pod.labels});
    engine::Load load{pod.waiting, pod.running, pod.cache_use};
    if (pod.adapters) load.adapters = std::make_shared<engine::Adapters>(*pod.adapters);
    balancer.report(endpoint, pod.stale ? std::nullopt : std::optional(load),
                    pod.waiting + pod.running);
    balancer.with_state(endpoint, [&](EndpointState& state) {
      state.in_flight = pod.waiting + pod.running;
      state.unanswered = pod.waiting;
      state.tokens_in_flight = pod.held;
      if (pod.pending > 0) state.prefill.add(pod.pending, true, now());
      if (pod.cached > 0) state.prefixes.insert(prompt_of(pod.cached), hash_bytes(model));
    });
  }
};

}  // namespace drover::routing
