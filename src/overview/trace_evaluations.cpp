// Evaluations and quality gates.
#include "base/text.h"
#include "overview/trace.h"

namespace drover::overview {
namespace {

// The model that it asks through the gateway, if that is what it waits for.
std::optional<Finding> trace_subject(const Index& index, const Job& job) {
  if (!job.spec.model.starts_with("local-") || !job.spec.model_arg("base_url").empty())
    return std::nullopt;
  std::string_view name = job.spec.model_arg("model");
  if (const auto full = cut(name, "::")) name = full->second;
  std::optional<Finding> found = trace_served(index, job.metadata.ns, name);
  if (!found || found->serves() || found->state == State::asleep) return std::nullopt;
  found->message = fmt::format("it waits for the model {}: {}", name, found->message);
  if (found->state == State::stopped) found->state = State::failing;
  return found;
}

Finding trace_ended_job(const Job& job, const kube::Condition* said) {
  const api::EvalStatus& status = job.status;
  if (status.reason == api::eval_reason::succeeded) return {State::done, "Succeeded", ""};
  if (status.reason == api::eval_reason::cancelled || status.state == api::eval_state::cancelled)
    return {State::stopped, "Cancelled", "it was cancelled"};
  const bool is_finer = said != nullptr && said->reason != api::eval_reason::failed;
  return {State::failing, is_finer ? said->reason : "EvaluationFailed", status.message};
}

Finding trace_job(const Index& index, const Job& job) {
  const api::EvalStatus& status = job.status;
  const kube::Condition* said = kube::find_condition(status.conditions, "Complete");
  if (job.metadata.deletion_timestamp) return trace_deletion(index, job.metadata, "evaluation");
  if (status.state == api::eval_state::complete || status.state == api::eval_state::cancelled)
    return trace_ended_job(job, said);
  // With a state and no conditions, it may be TrustyAI's to run.
  if ((status.state.empty() || said != nullptr) &&
      is_neglected(index, job.metadata, "evaluation", !status.state.empty()))
    return no_controller(index, "evaluation");
  const std::string cause = said != nullptr ? said->reason : "";
  if (cause == "Blocked" && status.message.contains("quota")) {
    if (Finding refused = refusal(status.message); refused.reason != "Refused") return refused;
  }
  if (cause == "Blocked" || cause == "CannotQueue") return {State::failing, cause, status.message};
  if (status.state == api::eval_state::suspended) {
    if (cause == "Queued" || job.metadata.labels.contains(api::eval_marks::queue))
      return {State::starting, "Queued", status.message};
    return {State::stopped, "Suspended", "it is suspended"};
  }
  const Pod* pod = index.pods.one(job.metadata.ns, status.pod_name);
  Finding found = pod != nullptr ? trace(index, *pod) : Finding();
  if (pod != nullptr && found.state <= State::starting) return found;
  if (status.state != api::eval_state::running)
    return {State::starting, "Creating", status.message, std::move(found.chain)};
  if (auto subject = trace_subject(index, job)) return std::move(*subject);
  return {State::running, "Running", status.message, std::move(found.chain)};
}

Finding trace_jobs_of(const Index& index, const api::QualityGate& gate, Finding own) {
  for (const std::string& name : {gate.status.candidate_job, gate.status.baseline_job}) {
    const Job* job = index.jobs.one(gate.metadata.ns, name);
    if (job == nullptr) continue;
    Finding found = trace(index, *job);
    if (found.state == State::failing) return found;
    if (own.chain.empty() && found.state != State::done) own.chain = std::move(found.chain);
  }
  return own;
}

Finding trace_gate(const Index& index, const api::QualityGate& gate) {
  using enum api::GatePhase;
  const api::GateStatus& status = gate.status;
  const kube::Condition* said = kube::find_condition(status.conditions, "Promoted");
  const bool is_settled =
      (status.phase == promoted || status.phase == rejected || status.phase == rolled_back) &&
      status.observed_generation >= gate.metadata.generation;
  if (!is_settled && is_neglected(index, gate.metadata, "gates", said != nullptr))
    return no_controller(index, "gates");
  switch (status.phase) {
    case pending:
      if (said == nullptr) return {State::starting, "Creating", "its jobs are being created"};
      return {State::failing, said->reason, status.message};
    case evaluating:
      return trace_jobs_of(index, gate, {State::running, "Evaluating", status.message});
    case failed:
      return trace_jobs_of(index, gate, {State::failing, "GateFailed", status.message});
    case rejected:
      return {State::failing, "Rejected", status.message};
    case shifting:
      return {State::running, "Shifting", status.message};
    case rolled_back:
      return {State::failing, "RolledBack", status.message};
    case promoted:
      break;
  }
  return {State::done, "Promoted", status.message};
}

}  // namespace

Finding trace(const Index& index, const Job& job) {
  return through("LMEvalJob", job.metadata, job.status.state, trace_job(index, job));
}

Finding trace(const Index& index, const api::QualityGate& gate) {
  return through(
      "QualityGate", gate.metadata,
      fmt::format("{} has {}% of {}", gate.spec.candidate, gate.status.weight, gate.spec.model),
      trace_gate(index, gate));
}

}  // namespace drover::overview
