#pragma once

#include <optional>
#include <string>

#include "evaluation/observed.h"

namespace drover::evaluation {

// Where a job stands.
struct Phase {
  bool is_final() const { return state == api::eval_state::complete; }

  std::string_view state;
  std::string cause;  // The reason of the condition Complete.
  std::string message;
  std::string results;
  bool is_trouble = false;
};

// `pod` is that of the present run, and `admission` that of a queued job.
api::EvalStatus status_for(const Observed& seen, const Phase& phase, const Pod* pod,
                           const std::optional<kube::Condition>& admission);

// The merge patch from the job's status to `wanted`, or nothing if no write would change anything.
std::optional<Step> status_step(const api::LMEvalJob& job, const api::EvalStatus& wanted);

// The Events for a job that is about to enter the phase.
std::vector<kube::Notice> notices_for(const api::LMEvalJob& job, const Phase& phase,
                                      const api::EvalStatus& wanted);

}  // namespace drover::evaluation
