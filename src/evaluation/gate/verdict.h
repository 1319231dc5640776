#pragma once

#include <string>
#include <vector>

#include "api/quality_gate.h"
#include "api/scores.h"

namespace drover::gate {

struct Verdict {
  bool passed = false;
  std::string message;
  std::vector<api::GateScore> scores;  // As the status shows them.
};

// Fails if the scores cannot be compared, so that nothing passes for want of evidence.
Result<Verdict> judge(const api::GateSpec& spec, const std::vector<api::Score>& baseline,
                      const std::vector<api::Score>& candidate);

}  // namespace drover::gate
