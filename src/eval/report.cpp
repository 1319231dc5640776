#include "eval/report.h"

#include <fmt/ranges.h>

#include "base/plain_text.h"
#include "base/text.h"
#include "eval/terminal.h"

namespace drover::eval {
namespace {

constexpr std::size_t bar_cells = 20;

std::string first_line_of(std::string_view text, std::size_t limit) {
  const std::string_view line = trim(text.substr(0, text.find('\n')));
  return line.size() <= limit ? std::string(line) : fmt::format("{}...", truncate(line, limit - 3));
}

// A failure is Complete too, which would mislead here.
std::string state_of(const api::LMEvalJob& job) {
  if (has_ended(job) && !job.status.reason.empty()) return job.status.reason;
  return job.status.state.empty() ? std::string(api::eval_state::fresh) : job.status.state;
}

const api::ProgressBar* bar_of(const api::LMEvalJob& job) {
  const api::EvalStatus& status = job.status;
  if (status.state != api::eval_state::running || status.progress_bars.empty()) return nullptr;
  return &status.progress_bars.back();
}

std::string summary_of(const api::LMEvalJob& job) {
  if (const auto scores = api::read_scores(job.status.results);
      job.status.has_succeeded() && !scores.empty()) {
    return fmt::format("{} {}{}", scores[0].label(), format_figure(scores[0].value),
                       scores.size() > 1 ? fmt::format(", and {} more", scores.size() - 1) : "");
  }
  if (const api::ProgressBar* bar = bar_of(job)) return bar->message + ' ' + bar->percent;
  return first_line_of(job.status.message, 60);
}

}  // namespace

bool has_ended(const api::LMEvalJob& job) { return job.status.state == api::eval_state::complete; }

std::string model_of(const api::LMEvalJob& job) {
  for (const std::string_view name : {"model", "pretrained", "model_id"}) {
    if (const std::string_view given = job.spec.model_arg(name); !given.empty())
      return std::string(given);
  }
  return job.spec.model;
}

Activity activity_of(const api::LMEvalJob& job, bool with_bar) {
  const std::string message = first_line_of(job.status.message, 400);
  const api::ProgressBar* bar = bar_of(job);
  if (bar == nullptr) {
    const std::string line = state_of(job) + (message.empty() ? "" : ": " + message);
    return {line, line};
  }
  const std::string_view digits = std::string_view(bar->percent).substr(0, bar->percent.find('%'));
  const std::size_t percent = std::min(parse_number<std::size_t>(digits).value_or(0), 100UZ);
  const std::string filled(percent * bar_cells / 100, '#');
  std::string line = fmt::format("{} {}{}% {}", bar->message,
                                 with_bar ? fmt::format("[{:-<{}}] ", filled, bar_cells) : "",
                                 percent, bar->count);
  // The message is the bar's label, unless something holds the run up.
  const bool has_news = !message.empty() && !message.starts_with(bar->message);
  if (has_news) {
    line += ": " + message;
  } else if (bar->remaining_time_estimate != "0:00:00") {
    line += fmt::format(", {} left", bar->remaining_time_estimate);
  }
  return {line, fmt::format("{} {} {}", bar->message, percent / 10, has_news ? message : "")};
}

std::vector<std::string> warnings_of(const api::LMEvalJob& job) {
  std::vector<std::string> warnings;
  for (const kube::Condition& each : job.status.conditions) {
    if ((each.type == "Permitted" || each.type == "Resumable") && each.status == "False")
      warnings.push_back(each.message);
  }
  return warnings;
}

std::string format_figure(std::optional<double> figure) {
  return figure ? fmt::format("{:.4f}", *figure) : "-";
}

std::string format_scores(const std::vector<api::Score>& scores) {
  std::vector<std::vector<std::string>> rows{{"TASK", "METRIC", "SCORE", "STDERR", "SAMPLES"}};
  for (const api::Score& each : scores) {
    rows.push_back({each.task, each.label() + (each.higher_is_better ? "" : " (lower is better)"),
                    format_figure(each.value), format_figure(each.error),
                    each.samples > 0 ? std::to_string(each.samples) : "-"});
  }
  return format_table(rows);
}

std::string format_jobs(const std::vector<api::LMEvalJob>& jobs, WallTime time) {
  std::vector<std::vector<std::string>> rows{{"NAME", "MODEL", "TASKS", "STATE", "AGE", "DETAIL"}};
  for (const api::LMEvalJob& job : jobs) {
    std::vector<std::string> tasks = job.spec.task_list.task_names;
    for (std::size_t i = 0; i < job.spec.task_list.task_recipes.size(); ++i)
      tasks.push_back(fmt::format("tr_{}", i));
    const auto age = time - job.metadata.creation_timestamp.value_or(time);
    rows.push_back({job.metadata.name, model_of(job),
                    first_line_of(fmt::to_string(fmt::join(tasks, ",")), 40), state_of(job),
                    age_text(std::chrono::duration_cast<std::chrono::seconds>(age)),
                    summary_of(job)});
  }
  return format_table(rows);
}

boost::json::object job_report(const api::LMEvalJob& job) {
  boost::json::array scores;
  for (const api::Score& each : api::read_scores(job.status.results)) {
    scores.push_back(boost::json::object{{"task", each.task},
                                         {"metric", each.metric},
                                         {"filter", each.filter},
                                         {"value", each.value},
                                         {"stderr", kube::encode(each.error)},
                                         {"samples", each.samples},
                                         {"higherIsBetter", each.higher_is_better}});
  }
  return {{"name", job.metadata.name},     {"namespace", job.metadata.ns},
          {"model", model_of(job)},        {"state", state_of(job)},
          {"message", job.status.message}, {"scores", std::move(scores)}};
}

}  // namespace drover::eval
