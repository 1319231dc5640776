#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/attachments.h"
#include "api/quality_gate.h"

// The jobs and the rewrite of a gate. All of it is pure.
namespace drover::gate {

// One comparison. Its names change with anything that could change a score, and both together, so
// that the two scores are always of one time and one setting.
struct Trial {
  api::LMEvalJob baseline;
  api::LMEvalJob candidate;
};

// `weights` says what the two names stand for, as far as resources tell.
Trial trial_for(const api::QualityGate& gate, std::string_view weights);

// The routers count requests under this, and afresh when it changes. Empty outside a rollout.
std::string watch_token(const api::QualityGate& gate);

// It follows from the status, and is nothing while the model still serves itself alone.
std::optional<api::InferenceModelRewrite> rewrite_for(const api::QualityGate& gate,
                                                      const std::string& pool);

}  // namespace drover::gate
