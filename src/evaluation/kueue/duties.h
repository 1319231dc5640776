#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/lm_eval_job.h"
#include "evaluation/kueue/view.h"
#include "evaluation/step.h"

// What Kueue leaves to the controller of a job. All of it is pure.
namespace drover::evaluation::kueue {

// Whether a queued job may have a pod.
struct Standing {
  enum class Kind : std::uint8_t {
    unqueued,  // It has no Workload that fits it.
    waiting,
    admitted,
    finished,  // Its Workload has ended without it.
  };

  Kind kind = Kind::unqueued;
  std::string message;
  const Workload* workload = nullptr;
};

Standing standing_of(const api::LMEvalJob& job, std::string_view run, const View& kueue);

// The job's side, as far as its Workloads depend on it.
struct Claimant {
  struct Outcome {
    std::string reason;  // Succeeded, Failed or FailedToStart.
    std::string message;
  };

  const api::LMEvalJob* job = nullptr;  // Null if it is gone or going.
  std::string run;
  std::optional<Outcome> outcome;
  std::string pod_owner;  // The UID of the job whose pod still holds resources, if one does.
  bool pod_ready = false;
  bool outgrown = false;                      // Its Workload does not cover its pod.
  std::optional<boost::json::object> wanted;  // A manifest, once it is known to be valid.
};

struct Duties {
  Steps urgent;   // Others wait for these, or the job does.
  Steps routine;  // These come after the job's own writes.
};

Duties duties_of(const Claimant& claimant, const View& kueue, WallTime now);

}  // namespace drover::evaluation::kueue
