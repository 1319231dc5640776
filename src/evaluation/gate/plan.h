#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/quality_gate.h"
#include "api/scores.h"
#include "evaluation/gate/errors.h"
#include "kube/events.h"

namespace drover::gate {

struct Obstacle {
  std::string reason;
  std::string message;
};

// One job of the present trial.
struct Side {
  std::string name;
  api::EvalStatus status;          // Blank until the job exists.
  std::vector<api::Score> scores;  // Once it has succeeded.
};

struct Observed {
  api::QualityGate gate;
  Side baseline;
  Side candidate;
  std::optional<Obstacle> obstacle;  // No trial begins and no step ends while there is one.
  bool rewrite_is_current = false;
  Traffic step;
  Traffic recent;
  WallTime now;
};

struct Plan {
  api::GateStatus status;
  std::optional<kube::Notice> notice;
  std::optional<Duration> look_again;
};

// The jobs and the rewrite then follow from the status, so a crash between writes loses nothing.
Plan plan(const Observed& seen);

}  // namespace drover::gate
