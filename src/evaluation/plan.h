#pragma once

#include <optional>

#include "evaluation/observed.h"

// The state machine of an LMEvalJob. All of it is pure.
namespace drover::evaluation {

struct Plan {
  Steps steps;
  bool wants_launch = false;  // Then there are no steps: plan again with `Observed::launch`.
  bool is_blocked = false;
  std::optional<WallTime> look_again;

  // For metrics, once the status has been written.
  bool starts_run = false;
  bool loses_pod = false;
  std::string ends_as;
};

Plan plan(const Observed& seen);

// The pod, if it belongs to the job's present run.
const Pod* current_pod(const Observed& seen);

}  // namespace drover::evaluation
