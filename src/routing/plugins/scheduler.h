#pragma once

#include <functional>
#include <optional>

#include "routing/plugins/profile.h"

namespace drover::routing::plugins {

// Whether a stage of this request should run elsewhere than on the endpoint that decodes it.
using Decider = std::function<bool(const Pick&, const Candidate& decoder)>;

struct Stage {
  Profile profile;
  Decider decider;
};

// The policy that a configuration describes: one profile for the destination, and one for each
// stage that may be split off.
class Scheduler : public Policy {
 public:
  explicit Scheduler(Profile primary, std::optional<Stage> prefill = {},
                     std::optional<Stage> encode = {})
      : primary_(std::move(primary)), prefill_(std::move(prefill)), encode_(std::move(encode)) {}

  std::expected<Choice, Denial> choose(const Pick& pick) override;

 private:
  Endpoint* split_off(const std::optional<Stage>& stage, const Pick& pick, const Candidate& decoder,
                      Choice& choice);
  void announce(const Profile& profile, const Pick& pick, Choice& choice) const;

  Profile primary_;
  std::optional<Stage> prefill_;
  std::optional<Stage> encode_;
  Candidates candidates_;  // Kept for its memory.
};

}  // namespace drover::routing::plugins
