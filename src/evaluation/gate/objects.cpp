#include "evaluation/gate/objects.h"

#include <boost/json/serialize.hpp>
#include <fmt/ranges.h>

#include "routing/prompt.h"
#include "workload/marks.h"

namespace drover::gate {
namespace {

// So that a job's name, which is its pod's, fits in a label.
constexpr std::size_t longest_stem = 42;

std::string short_hash(std::string_view text) {
  return fmt::format("{:08x}", static_cast<std::uint32_t>(routing::hash_bytes(text)));
}

kube::ObjectMeta child_metadata(const api::QualityGate& gate, std::string name) {
  kube::ObjectMeta metadata{.name = std::move(name), .ns = gate.metadata.ns};
  ensure(kube::set_controller(metadata, kube::ref(gate)).has_value(), "a new object has no owner");
  return metadata;
}

api::LMEvalJob job_for(const api::QualityGate& gate, const std::string& model) {
  const api::GateEvaluation& how = gate.spec.evaluation;
  api::LMEvalJob job{.metadata = child_metadata(gate, ""),
                     .spec = {.model = how.chat ? "local-chat-completions" : "local-completions",
                              .model_args = how.model_args,
                              .task_list = {.task_names = gate.spec.tasks},
                              .num_few_shot = how.num_few_shot,
                              .limit = how.limit,
                              .gen_args = how.gen_args,
                              .system_instruction = how.system_instruction,
                              .allow_online = how.allow_online,
                              .allow_code_execution = how.allow_code_execution,
                              .pod = how.pod,
                              .offline = how.offline}};
  job.spec.model_args.push_back({"model", model});
  if (how.chat) job.spec.chat_template = {.enabled = true};
  for (const auto& [key, value] : gate.metadata.labels) {
    if (key.starts_with("kueue.x-k8s.io/")) job.metadata.labels.emplace(key, value);
  }
  for (const auto key : {api::eval_marks::timeout, api::eval_marks::retries,
                         api::eval_marks::resume, workload::marks::pull_secrets}) {
    if (const auto value = kube::value_of(gate.metadata.annotations, key); !value.empty())
      job.metadata.annotations.emplace(key, value);
  }
  if (!gate.spec.datasets.empty()) {
    job.metadata.annotations.emplace(api::eval_marks::datasets,
                                     fmt::to_string(fmt::join(gate.spec.datasets, ",")));
  }
  return job;
}

}  // namespace

Trial trial_for(const api::QualityGate& gate, std::string_view weights) {
  Trial trial{job_for(gate, gate.baseline()), job_for(gate, gate.spec.candidate)};
  const std::string hash = short_hash(
      fmt::format("{} {} {} {} {}", gate.metadata.uid, gate.baseline(), weights, gate.spec.datasets,
                  boost::json::serialize(kube::encode(trial.candidate.spec))));
  std::string stem = gate.metadata.name.substr(0, longest_stem);
  stem.erase(stem.find_last_not_of(".-") + 1);
  trial.baseline.metadata.name = fmt::format("{}-baseline-{}", stem, hash);
  trial.candidate.metadata.name = fmt::format("{}-candidate-{}", stem, hash);
  return trial;
}

std::string watch_token(const api::QualityGate& gate) {
  const api::GateStatus& status = gate.status;
  if (status.phase != api::GatePhase::shifting) return "";
  return fmt::format("{}-{}-{}", short_hash(status.candidate_job), status.weight,
                     status.step_time.value_or(WallTime()).time_since_epoch() / 1s);
}

std::optional<api::InferenceModelRewrite> rewrite_for(const api::QualityGate& gate,
                                                      const std::string& pool) {
  const std::string token = watch_token(gate);
  const std::int32_t share = token.empty() ? 0 : gate.status.weight;
  if (share == 0 && gate.status.serving.empty()) return std::nullopt;
  api::RewriteRule rule{.matches = {{.model = {.value = gate.spec.model}}}};
  if (share < 100) rule.targets.push_back({gate.baseline(), 100 - share});
  if (share > 0) rule.targets.push_back({gate.spec.candidate, share});
  api::InferenceModelRewrite rewrite{.metadata = child_metadata(gate, gate.metadata.name),
                                     .spec = {.pool_ref = {.name = pool}, .rules = {rule}}};
  if (!token.empty()) rewrite.metadata.annotations.emplace(api::watch_key, token);
  return rewrite;
}

}  // namespace drover::gate
