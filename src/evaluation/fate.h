#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "evaluation/kinds.h"

namespace drover::evaluation {

// What a pod's status means for its job.
struct Fate {
  enum class Kind : std::uint8_t {
    starting,
    stalled,   // It cannot start, for a reason that may pass.
    stranded,  // No node that it may use can reach its volumes.
    running,
    succeeded,
    failed,
    lost,  // It was stopped through no fault of the job.
  };

  Kind kind = Kind::starting;
  std::string cause;  // One word, for a condition.
  std::string message;
  std::string scores;  // From the termination message of a success.
};

Fate fate_of(const Pod& pod);

// Of the container that runs the harness. All of it is unset before there is a status.
const api::ContainerState& main_state(const Pod& pod);

}  // namespace drover::evaluation
