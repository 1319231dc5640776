#include "evaluation/status.h"

#include "base/text.h"
#include "evaluation/marks.h"

namespace drover::evaluation {
namespace {

constexpr std::size_t longest_message = 6144;

std::string_view reason_for(const Phase& phase) {
  if (!phase.is_final()) return api::eval_reason::none;
  const bool is_own_word =
      phase.cause == api::eval_reason::succeeded || phase.cause == api::eval_reason::cancelled;
  return is_own_word ? std::string_view(phase.cause) : api::eval_reason::failed;
}

std::string refusal_on(const Pod& pod) {
  const std::string_view refused = kube::value_of(pod.metadata.annotations, marks::refused);
  if (refused.empty()) return "";
  return fmt::format("the cluster refuses {}, so the job runs without it", refused);
}

// TrustyAI's CRD has no conditions, so what a user must know is in the message too.
std::string message_for(const Observed& seen, const Phase& phase, const Pod* pod) {
  std::string message = phase.message;
  if (pod != nullptr) {
    if (const std::string refusal = refusal_on(*pod); !refusal.empty())
      message += fmt::format(" ({})", refusal);
    if (seen.progress != nullptr) {
      for (const api::EvalReport& warning : seen.progress->warnings)
        message += fmt::format(" ({})", warning.text);
    }
  }
  return valid_utf8(truncate(message, longest_message));
}

void set_conditions(api::EvalStatus& status, const Phase& phase, const Pod* pod, WallTime now) {
  const auto set = [&](std::string type, bool holds, std::string reason, std::string message) {
    kube::set_condition(
        status.conditions,
        {std::move(type), holds ? "True" : "False", std::move(reason), std::move(message)}, now);
  };
  set("Complete", phase.is_final(), phase.cause, status.message);
  if (phase.is_final()) {
    set("Succeeded", status.reason == api::eval_reason::succeeded, phase.cause, "");
    if (phase.cause == "PermissionRefused") set("Permitted", false, phase.cause, phase.message);
  }
  if (pod == nullptr) return;
  const std::string refusal = refusal_on(*pod);
  set("Permitted", refusal.empty(), refusal.empty() ? "Granted" : "PermissionRefused", refusal);
  const std::string hindrance(kube::value_of(pod->metadata.annotations, marks::no_resume));
  set("Resumable", hindrance.empty(), hindrance.empty() ? "CacheOnClaim" : "NoClaim", hindrance);
}

}  // namespace

api::EvalStatus status_for(const Observed& seen, const Phase& phase, const Pod* pod,
                           const std::optional<kube::Condition>& admission) {
  api::EvalStatus status = seen.job->status;
  status.state = phase.state;
  status.reason = reason_for(phase);
  status.message = message_for(seen, phase, pod);
  status.results = phase.results;
  if (pod != nullptr) {
    status.pod_name = pod->metadata.name;
    status.last_schedule_time = pod->metadata.creation_timestamp;
    if (seen.progress != nullptr && !seen.progress->bars.empty())
      status.progress_bars = seen.progress->bars;
  }
  if (phase.is_final()) status.complete_time = std::chrono::floor<std::chrono::seconds>(seen.now);
  set_conditions(status, phase, pod, seen.now);
  if (admission) {
    kube::set_condition(status.conditions, *admission, seen.now);
  } else {
    std::erase_if(status.conditions, [](const auto& each) { return each.type == "Admitted"; });
  }
  return status;
}

std::optional<Step> status_step(const api::LMEvalJob& job, const api::EvalStatus& wanted) {
  api::EvalStatus whole = wanted;
  whole.observed_generation = job.metadata.generation;
  for (kube::Condition& each : whole.conditions) each.observed_generation = job.metadata.generation;

  // A status without conditions is under a CRD that prunes them, so they alone are worth no write.
  api::EvalStatus kept = whole;
  if (job.status.conditions.empty()) {
    kept.conditions.clear();
    kept.observed_generation = job.status.observed_generation;
  }
  if (kept == job.status) return std::nullopt;

  boost::json::object change = kube::encode(whole).as_object();
  const boost::json::value before = kube::encode(job.status);
  for (const auto& [key, value] : before.as_object()) change.emplace(key, nullptr);
  if (whole.state != api::eval_state::complete) change["results"] = nullptr;
  return Step{"write status", Step::Verb::patch_status, kube::ref(job),
              boost::json::object{{"status", std::move(change)}}};
}

std::vector<kube::Notice> notices_for(const api::LMEvalJob& job, const Phase& phase,
                                      const api::EvalStatus& wanted) {
  using enum kube::Notice::Type;
  std::vector<kube::Notice> notices;
  if (phase.is_trouble && wanted.message != job.status.message)
    notices.push_back({warning, phase.cause, "Evaluate", wanted.message});
  if (phase.cause == api::eval_reason::cancelled) {
    notices.push_back({normal, "Cancelled", "Cancel", wanted.message});
  } else if (phase.is_final()) {
    notices.push_back({normal, "JobCompleted", "Evaluate", "the job has ended: " + wanted.reason});
  } else if (phase.state == api::eval_state::suspended && job.status.state != phase.state) {
    notices.push_back({normal, "Suspended", "Suspend", wanted.message});
  }
  return notices;
}

}  // namespace drover::evaluation
