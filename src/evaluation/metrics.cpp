#include "evaluation/metrics.h"

#include <ranges>

#include "base/text.h"

namespace drover::evaluation {
namespace {

constexpr std::size_t most_series = 1000;

auto* counters(Metrics& metrics, const std::string& name, const std::string& help) {
  return &prometheus::BuildCounter().Name(name).Help(help).Register(metrics.registry());
}

}  // namespace

std::string origin_of(std::string_view url) {
  const auto parts = cut(url, "://");
  if (!parts) return "";
  std::string_view host = parts->second.substr(0, parts->second.find_first_of("/?#"));
  host.remove_prefix(host.rfind('@') + 1);
  return fmt::format("{}://{}", parts->first, host);
}

JobMetrics::JobMetrics(Metrics& metrics)
    : tasks_(counters(metrics, "trustyai_eval", "Tasks whose evaluation has begun.")),
      ends_(counters(metrics, "drover_evaluation_runs_total", "Runs of jobs that have ended.")),
      losses_(counters(metrics, "drover_evaluation_pods_lost_total",
                       "Pods of jobs that were stopped from outside.")) {}

void JobMetrics::count_start(const api::LMEvalJob& job) {
  const auto value = [](std::string_view text) { return valid_utf8(truncate(text, 200)); };
  const api::EvalSpec& spec = job.spec;
  const std::string_view model = spec.model_arg("model");
  for (const std::string& task : spec.task_list.task_names) {
    prometheus::Labels labels{
        {"eval_job_namespace", job.metadata.ns},
        {"framework", "lm-evaluation-harness"},
        {"model_type", value(spec.model)},
        {"task", value(task)},
        {"model_name", value(model.empty() ? spec.model_arg("pretrained") : model)},
        {"base_url", value(origin_of(spec.model_arg("base_url")))}};
    if (series_.size() < most_series) series_.insert(labels);
    if (!series_.contains(labels)) {
      for (std::string& each : labels | std::views::values) each = "other";
    }
    tasks_->Add(labels).Increment();
  }
}

}  // namespace drover::evaluation
