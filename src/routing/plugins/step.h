#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "routing/plugins/catalog.h"
#include "routing/policy.h"

namespace drover::routing::plugins {

// An endpoint on its way through a profile.
struct Candidate {
  const EndpointState& state() const { return endpoint->state(); }

  // Looked up once, however many steps ask.
  std::uint32_t cached_tokens(const Pick& pick) const {
    if (!cached) cached = state().cached_tokens(pick.query, pick.model);
    return *cached;
  }
  std::uint32_t uncached_tokens(const Pick& pick) const {
    return pick.query.prompt->tokens() - std::min(cached_tokens(pick), pick.query.prompt->tokens());
  }
  double cached_share(const Pick& pick) const {
    return cached_tokens(pick) / std::max<double>(pick.query.prompt->tokens(), 1);
  }

  // Without a fresh report, each of our requests that has no first byte yet counts as waiting.
  std::uint32_t waiting() const {
    return state().has_report ? state().waiting() : state().unanswered;
  }
  std::uint32_t running() const { return state().requests() - waiting(); }

  Endpoint* endpoint = nullptr;
  double score = 0;
  double order = 0;  // The picker's sort key.
  mutable std::optional<std::uint32_t> cached;
};
using Candidates = std::vector<Candidate>;

// Keeps those that pass, or all of them if none does.
template <class Passes>
void prefer(Candidates& candidates, const Passes& passes) {
  if (std::ranges::any_of(candidates, passes))
    std::erase_if(candidates, [&](const Candidate& candidate) { return !passes(candidate); });
}

// One scorer's turn.
struct Scoring {
  void give(Candidate& candidate, double score) const {
    candidate.score += weight * std::clamp(score, 0.0, 1.0);
  }
  template <class Score>
  void give_each(const Score& score) const {
    for (Candidate& candidate : candidates) give(candidate, score(candidate));
  }

  const Pick& pick;
  std::span<Candidate> candidates;  // Never empty.
  double weight;
};

// What a profile chose.
struct Placement {
  std::string_view profile;
  bool is_primary;  // It gave the destination, and not a prefiller or an encoder.
  const Endpoint& endpoint;
  net::Headers& response_headers;
};

// A filter or a scorer. A profile has all of its steps filter, then score, and then note the
// result.
class Step {
 public:
  Step() = default;
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step() = default;

  virtual void filter(const Pick&, Candidates&) {}
  virtual void score(const Scoring&) {}
  virtual void note(const Pick&, const Placement&) {}
};

// Makes a step of a function, for those that remember nothing.
template <class Function>
std::shared_ptr<Step> step_of(Function function) {
  struct Stateless : Step {
    explicit Stateless(Function given) : call(std::move(given)) {}
    void filter(const Pick& pick, Candidates& candidates) override {
      if constexpr (std::invocable<Function, const Pick&, Candidates&>) call(pick, candidates);
    }
    void score(const Scoring& scoring) override {
      if constexpr (std::invocable<Function, const Scoring&>) call(scoring);
    }
    Function call;
  };
  return std::make_shared<Stateless>(std::move(function));
}

// The tokens that an endpoint still has to work through, as `inflight-load-producer` counts them.
struct TokenLoad {
  double of(const EndpointState& state) const {
    const double output = std::min(output_ratio * static_cast<double>(state.tokens_in_flight),
                                   most_output * state.in_flight);
    return static_cast<double>(state.prefill.pending_tokens()) + output;
  }

  double output_ratio = 0;
  double most_output = Range().most;  // For one request.
};

// What a step is made from.
struct Recipe {
  // Checks the parameter that names a producer. There is one index and one count of load here,
  // so which producer it names makes no difference.
  void needs_prefixes() const {
    catalog.check_reference(parameters, "prefixMatchInfoProducerName",
                            "approx-prefix-cache-producer");
  }
  TokenLoad needs_load() const {
    catalog.check_reference(parameters, "inFlightLoadProducerName", "inflight-load-producer");
    return token_load;
  }

  const Settings& parameters;
  const Catalog& catalog;
  TokenLoad token_load;
};

struct StepType {
  std::string_view name;
  std::shared_ptr<Step> (*make)(const Recipe&);
};

std::span<const StepType> load_steps();
std::span<const StepType> prefix_steps();
std::span<const StepType> label_steps();
std::span<const StepType> session_steps();
std::span<const StepType> adapter_steps();

}  // namespace drover::routing::plugins
