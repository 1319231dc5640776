#pragma once

#include <memory>
#include <optional>
#include <string>

#include "evaluation/kinds.h"
#include "evaluation/kueue/view.h"
#include "evaluation/options.h"
#include "evaluation/pods/render.h"
#include "evaluation/progress.h"
#include "evaluation/step.h"

namespace drover::evaluation {

// What a pod for the job would be now. It costs requests, so a plan asks for it.
struct Launch {
  std::optional<Objection> objection;  // No wait can cure it.
  std::string obstacle;                // A wait may.
  Steps groundwork;                    // The claims and the ConfigMap that are not there yet.
  boost::json::object pod;
  std::vector<kube::Notice> notices;  // For when the pod has been created.
};

// The API server's last answer to a creation.
struct Refusal {
  std::string message;
  bool is_final = false;
  WallTime retry_at;
};

struct Observed {
  std::shared_ptr<const api::LMEvalJob> job;  // Null if it is gone.
  std::shared_ptr<const Pod> pod;             // Of the job's name, whoever owns it.
  std::shared_ptr<const Claim> resume_claim;  // The same.
  kueue::View kueue;
  std::optional<Launch> launch;
  std::string model_identity;  // What its pod would be marked with now.

  const Progress* progress = nullptr;  // Of that pod, if its log is being followed.
  bool log_done = false;

  // A restart forgets these, and only waits longer for it.
  std::optional<Refusal> refusal;
  std::optional<WallTime> blocked_since;
  WallTime progress_due;  // No write for progress alone comes sooner.

  Limits limits;
  WallTime now;
};

}  // namespace drover::evaluation
