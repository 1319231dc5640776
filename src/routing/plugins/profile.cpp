#include "routing/plugins/profile.h"

#include <cmath>

namespace drover::routing::plugins {
namespace {

// Each place goes to the highest `order` that is left, and among equals to any with equal chance.
void bring_forward(std::span<Candidate> candidates, std::size_t count, Random& random) {
  for (std::size_t place = 0; place < count; ++place) {
    const auto rest = candidates.subspan(place);
    const double best = std::ranges::max_element(rest, {}, &Candidate::order)->order;
    const auto ties = std::ranges::count(rest, best, &Candidate::order);
    auto skipped = std::uniform_int_distribution<std::ptrdiff_t>(0, ties - 1)(random);
    const auto chosen = std::ranges::find_if(rest, [&](const Candidate& candidate) {
      return candidate.order == best && skipped-- == 0;
    });
    std::swap(rest.front(), *chosen);
  }
}

double order_of(Picker::Kind kind, double score, Random& random) {
  if (kind == Picker::Kind::max_score) return score;
  if (kind == Picker::Kind::random || score <= 0) return 0;
  // The first of exponential clocks to ring, each at the rate of its score, is a weighted draw.
  return score / std::exponential_distribution()(random);
}

}  // namespace

std::size_t Profile::run(const Pick& pick, Candidates& candidates) const {
  candidates.clear();
  for (Endpoint* endpoint : pick.candidates) candidates.push_back({endpoint});
  for (const Weighted& each : steps) {
    each.step->filter(pick, candidates);
    if (candidates.empty()) return 0;
  }
  for (const Weighted& each : steps) each.step->score({pick, candidates, each.weight});
  for (Candidate& candidate : candidates)
    candidate.order = order_of(picker.kind, candidate.score, pick.random);
  const std::size_t picked = std::min(picker.count, candidates.size());
  bring_forward(candidates, picked, pick.random);
  return picked;
}

}  // namespace drover::routing::plugins
