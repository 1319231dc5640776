#include "routing/plugins/scheduler.h"

namespace drover::routing::plugins {

std::expected<Choice, Denial> Scheduler::choose(const Pick& pick) {
  const std::size_t picked = primary_.run(pick, candidates_);
  if (picked == 0) return std::unexpected(Denial::filtered_out);

  const Candidate decoder = candidates_.front();
  Choice choice{.endpoint = decoder.endpoint};
  for (const Candidate& fallback : std::span(candidates_).subspan(1, picked - 1))
    choice.fallbacks.push_back(fallback.endpoint);
  if (emit_scores || pick.query.explain) {
    for (const Candidate& c : candidates_) choice.scores.emplace_back(c.endpoint, c.score);
  }
  announce(primary_, pick, choice);

  choice.encoder = split_off(encode_, pick, decoder, choice);
  choice.prefiller = split_off(prefill_, pick, decoder, choice);
  return choice;
}

// Null leaves the stage to the decoder.
Endpoint* Scheduler::split_off(const std::optional<Stage>& stage, const Pick& pick,
                               const Candidate& decoder, Choice& choice) {
  if (!stage || !stage->decider(pick, decoder)) return nullptr;
  if (stage->profile.run(pick, candidates_) == 0) return nullptr;
  announce(stage->profile, pick, choice);
  Endpoint* const worker = candidates_.front().endpoint;
  return worker == decoder.endpoint ? nullptr : worker;
}

void Scheduler::announce(const Profile& profile, const Pick& pick, Choice& choice) const {
  const Placement placement{profile.name, &profile == &primary_, *candidates_.front().endpoint,
                            choice.response_headers};
  for (const Profile::Weighted& each : profile.steps) each.step->note(pick, placement);
}

}  // namespace drover::routing::plugins
