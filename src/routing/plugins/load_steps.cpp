// Scorers and filters that go by how busy an endpoint is.

#include <array>
#include <ranges>

#include "routing/plugins/step.h"

namespace drover::routing::plugins {
namespace {

// 1 for the smallest count among the candidates, down to 0 for the largest.
template <std::uint32_t (Candidate::*Count)() const>
std::shared_ptr<Step> fewest_scorer(const Recipe&) {
  return step_of([](const Scoring& scoring) {
    const auto [least, most] =
        std::ranges::minmax(std::views::transform(scoring.candidates, Count));
    scoring.give_each([&](const Candidate& candidate) {
      return most == least ? 1 : static_cast<double>(most - (candidate.*Count)()) / (most - least);
    });
  });
}

// An endpoint that gives no report must not pass for an empty one. Each of its requests is taken to
// hold as much of the cache as those on the others do.
auto cache_use_among(std::span<const Candidate> candidates) {
  double use = 0;
  double requests = 0;
  for (const Candidate& candidate : candidates) {
    if (!candidate.state().has_report) continue;
    use += candidate.state().cache_use();
    requests += candidate.state().requests();
  }
  return [use, requests](const EndpointState& state) {
    if (state.has_report) return state.cache_use();
    if (use > 0) return state.requests() * use / requests;
    return static_cast<double>(state.tokens_in_flight) / PrefixIndex::default_capacity;
  };
}

std::shared_ptr<Step> cache_use_scorer(const Recipe&) {
  return step_of([](const Scoring& scoring) {
    const auto use = cache_use_among(scoring.candidates);
    scoring.give_each([&](const Candidate& candidate) { return 1 - use(candidate.state()); });
  });
}

std::shared_ptr<Step> load_aware_scorer(const Recipe& recipe) {
  return step_of([full = recipe.parameters.positive_or("threshold", 128)](const Scoring& scoring) {
    scoring.give_each([&](const Candidate& c) { return 0.5 * (1 - (c.waiting() / full)); });
  });
}

std::shared_ptr<Step> active_request_scorer(const Recipe& recipe) {
  recipe.needs_load();
  recipe.parameters.ignore({"requestTimeout"});
  const double idle = recipe.parameters.positive_or("idleThreshold", 0);
  const double busy_score = recipe.parameters.number("maxBusyScore", 1, fraction);
  return step_of([=](const Scoring& scoring) {
    const auto ours = [](const Candidate& c) -> double { return c.state().in_flight; };
    const double most = std::ranges::max(std::views::transform(scoring.candidates, ours));
    scoring.give_each([&](const Candidate& c) {
      return ours(c) <= idle ? 1 : busy_score * (most - ours(c)) / most;
    });
  });
}

std::shared_ptr<Step> token_load_scorer(const Recipe& recipe) {
  const TokenLoad load = recipe.needs_load();
  const double full = recipe.parameters.positive_or("queueThresholdTokens", 4'194'304);
  return step_of([=](const Scoring& scoring) {
    scoring.give_each([&](const Candidate& c) {
      return 1 - ((load.of(c.state()) + c.uncached_tokens(scoring.pick)) / full);
    });
  });
}

// Ours. Whatever an affinity after it wants, no endpoint gets far ahead of the idlest.
std::shared_ptr<Step> load_bound_filter(const Recipe& recipe) {
  const double factor = recipe.parameters.number("factor", 2, at_least_one);
  const double slack = recipe.parameters.number("slack", 8, at_least_one);
  return step_of([=](const Pick&, Candidates& candidates) {
    const auto requests = [](const Candidate& c) { return c.state().requests(); };
    const double bound =
        (factor * std::ranges::min(std::views::transform(candidates, requests))) + slack;
    std::erase_if(candidates, [&](const Candidate& c) { return requests(c) >= bound; });
  });
}

constexpr std::array load_step_types{
    StepType{"queue-scorer", fewest_scorer<&Candidate::waiting>},
    StepType{"running-requests-size-scorer", fewest_scorer<&Candidate::running>},
    StepType{"kv-cache-utilization-scorer", cache_use_scorer},
    StepType{"load-aware-scorer", load_aware_scorer},
    StepType{"active-request-scorer", active_request_scorer},
    StepType{"token-load-scorer", token_load_scorer},
    StepType{"load-bound-filter", load_bound_filter},
};

}  // namespace

std::span<const StepType> load_steps() { return load_step_types; }

}  // namespace drover::routing::plugins
