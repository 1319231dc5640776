#include "routing/rules.h"

#include <algorithm>

namespace drover::routing {

const std::string& Rewrite::choose(Random& random) const {
  std::uint64_t total = 0;
  for (const Target& target : targets) total += target.weight;
  std::uint64_t drawn = total == 0 ? 0 : random() % total;
  for (const Target& target : targets) {
    if (drawn < target.weight) return target.model;
    drawn -= target.weight;
  }
  return targets.front().model;
}

const Rewrite* PoolRules::rewrite_for(std::string_view model) const {
  const Rewrite* catch_all = nullptr;
  for (const Rewrite& rewrite : rewrites) {
    if (std::ranges::contains(rewrite.models, model)) return &rewrite;
    if (rewrite.models.empty() && catch_all == nullptr) catch_all = &rewrite;
  }
  return catch_all;
}

std::int32_t PoolRules::priority_of(std::string_view objective, std::string_view model) const {
  if (const auto named = objectives.find(objective); named != objectives.end())
    return named->second;
  const auto listed = model_priorities.find(model);
  return listed == model_priorities.end() ? 0 : listed->second;
}

}  // namespace drover::routing
