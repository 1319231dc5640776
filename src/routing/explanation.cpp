#include "routing/explanation.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "routing/policy.h"

namespace drover::routing {

Ranking rank(const Pick& pick, const Choice& choice) {
  const std::unordered_map<Endpoint*, double> scores(choice.scores.begin(), choice.scores.end());
  const auto score_of = [&](Endpoint* endpoint) {
    const auto found = scores.find(endpoint);
    return found == scores.end() ? std::nullopt : std::optional(found->second);
  };
  auto ordered = std::ranges::to<std::vector>(pick.candidates);
  std::ranges::stable_sort(ordered, std::greater(), [&](Endpoint* endpoint) {
    return std::pair(endpoint == choice.endpoint, score_of(endpoint));
  });
  Ranking ranking{.candidates = ordered.size()};
  for (Endpoint* endpoint : std::views::take(ordered, Ranking::most_shown)) {
    const EndpointState& state = endpoint->state();
    ranking.best.push_back({endpoint->address(), endpoint->name(),
                            state.cached_tokens(pick.query, pick.model), state.running(),
                            state.waiting(), state.cache_use(), score_of(endpoint)});
  }
  return ranking;
}

}  // namespace drover::routing
