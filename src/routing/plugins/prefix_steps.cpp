// Scorers and filters that go by what an endpoint has cached of the prompt.

#include <array>
#include <cmath>
#include <limits>
#include <ranges>

#include "routing/plugins/recent_table.h"
#include "routing/plugins/step.h"

namespace drover::routing::plugins {
namespace {

std::shared_ptr<Step> match_scorer(double length_weight, double length_scale) {
  return step_of([=](const Scoring& scoring) {
    scoring.give_each([&](const Candidate& c) {
      const double length = std::min(1.0, c.cached_tokens(scoring.pick) / length_scale);
      return std::lerp(c.cached_share(scoring.pick), length * length, length_weight);
    });
  });
}

std::shared_ptr<Step> prefix_scorer(const Recipe& recipe) {
  recipe.needs_prefixes();
  const double weight = recipe.parameters.number("matchLengthWeight", 0, fraction);
  return match_scorer(weight, recipe.parameters.positive_or("matchLengthScaleTokens", 8192));
}

// Its parameters are about KV events, and are read with those of the producer.
std::shared_ptr<Step> precise_prefix_scorer(const Recipe&) { return match_scorer(0, 1); }

std::shared_ptr<Step> prefix_affinity_filter(const Recipe& recipe) {
  const Settings& parameters = recipe.parameters;
  recipe.needs_prefixes();
  const TokenLoad load = recipe.needs_load();
  const double threshold = parameters.number("affinityThreshold", 0.8, fraction);
  const double exploration = parameters.number("explorationProbability", 0, fraction);
  const double penalty_seconds = parameters.number("maxTTFTPenaltyMs", 18'000) / 1000;
  const double most_behind =
      penalty_seconds * parameters.positive_or("peakPrefillThroughput", 15'928);
  parameters.one_of<bool>("ttftSource", {{"prefillThroughput", true}});
  parameters.ignore({"latencyPredictionInfoProducerName"});

  return step_of([=](const Pick& pick, Candidates& candidates) {
    if (std::bernoulli_distribution(exploration)(pick.random)) return;
    const auto is_warm = [&](const Candidate& c) { return c.cached_share(pick) >= threshold; };
    double warm = std::numeric_limits<double>::max();
    double cold = warm;
    for (const Candidate& candidate : candidates) {
      double& least = is_warm(candidate) ? warm : cold;
      least = std::min(least, load.of(candidate.state()));
    }
    if (most_behind == 0 || warm - cold <= most_behind) prefer(candidates, is_warm);
  });
}

// Deals out the prompts that nobody has cached, so that all caches fill alike.
class ColdPromptScorer : public Step {
 public:
  explicit ColdPromptScorer(std::size_t endpoints) : last_cold_(4 * endpoints) {}

  void score(const Scoring& scoring) override {
    is_cold_ = std::ranges::all_of(
        scoring.candidates, [&](const Candidate& c) { return c.cached_tokens(scoring.pick) == 0; });
    if (!is_cold_) {
      scoring.give_each([](const Candidate&) { return 0.5; });
      return;
    }
    turns_.clear();
    for (Candidate& candidate : scoring.candidates) {
      const std::uint64_t* last = last_cold_.find(candidate.state().address_hash);
      turns_.emplace_back(last != nullptr ? *last : 0, &candidate);
    }
    std::ranges::sort(turns_);
    const double last_place = std::max(static_cast<double>(turns_.size()) - 1, 1.0);
    for (const auto& [place, turn] : std::views::enumerate(turns_))
      scoring.give(*turn.second, 1 - (static_cast<double>(place) / last_place));
  }

  void note(const Pick&, const Placement& placement) override {
    if (is_cold_) last_cold_.write(placement.endpoint.state().address_hash) = ++cold_prompts_;
  }

 private:
  RecentTable<std::uint64_t> last_cold_;
  std::uint64_t cold_prompts_ = 0;
  bool is_cold_ = false;
  std::vector<std::pair<std::uint64_t, Candidate*>> turns_;
};

std::shared_ptr<Step> cold_prompt_scorer(const Recipe& recipe) {
  recipe.needs_prefixes();
  recipe.parameters.ignore({"prefixPluginType", "prefixPluginName"});
  const double size = std::min(recipe.parameters.positive_or("lruSize", 1024), 65'536.0);
  return std::make_shared<ColdPromptScorer>(static_cast<std::size_t>(size));
}

constexpr std::array prefix_step_types{
    StepType{"prefix-cache-scorer", prefix_scorer},
    StepType{"precise-prefix-cache-scorer", precise_prefix_scorer},
    StepType{"prefix-cache-affinity-filter", prefix_affinity_filter},
    StepType{"no-hit-lru-scorer", cold_prompt_scorer},
};

}  // namespace

std::span<const StepType> prefix_steps() { return prefix_step_types; }

}  // namespace drover::routing::plugins
