#include "eval/compare.h"

#include <cmath>
#include <ranges>
#include <set>

#include <boost/json/serialize.hpp>
#include <fmt/ranges.h>

#include "base/text.h"
#include "eval/report.h"
#include "eval/terminal.h"
#include "kube/json_text.h"

namespace drover::eval {
namespace {

constexpr double errors_for_95_percent = 1.96;

// A few answers that are all right or all wrong have a sample error of 0, and prove little. Such a
// score gets the error that it would have with one more of each.
std::optional<double> honest_error(const api::Score& score) {
  if (score.error != 0.0 || (score.value != 0 && score.value != 1)) return score.error;
  if (score.samples <= 0) return std::nullopt;
  const auto count = static_cast<double>(score.samples + 2);
  return std::sqrt((count - 1) / (count * count * count));
}

Difference difference_of(const api::Score& first, const api::Score& second) {
  Difference made{first, second, second.value - first.value, std::nullopt, "unknown"};
  const auto [a, b] = std::pair(honest_error(first), honest_error(second));
  if (!a || !b) return made;
  const double error = std::hypot(*a, *b);
  made.error = error;
  if (std::abs(made.change) <= errors_for_95_percent * error) {
    made.verdict = "within noise";
  } else {
    made.verdict = (made.change > 0) == first.higher_is_better ? "better" : "worse";
  }
  return made;
}

// All but the model that bears on a score, by a name that a warning can use.
kube::Labels conduct_of(const api::LMEvalJob& job, const std::vector<api::Score>& shared) {
  const api::EvalSpec& spec = job.spec;
  kube::Labels conduct{{"the back end", spec.model},
                       {"the limit", spec.limit},
                       {"the system instruction", spec.system_instruction}};
  if (spec.num_few_shot) conduct["few-shot"] = std::to_string(*spec.num_few_shot);
  if (spec.chat_template && spec.chat_template->enabled && !spec.model.contains("chat"))
    conduct["the chat template"] =
        spec.chat_template->name.empty() ? "default" : spec.chat_template->name;
  for (const auto& [name, value] : spec.gen_args) conduct["the argument " + name] = value;
  for (const char* name : {"max_gen_toks", "max_length", "seed"})
    conduct[fmt::format("the model's argument {}", name)] = spec.model_arg(name);
  if (!spec.task_list.task_recipes.empty())
    conduct["the recipes"] = boost::json::serialize(kube::encode(spec).at("taskList"));

  const boost::json::value results = kube::parse_json(job.status.results).value_or(nullptr);
  conduct["the harness's version"] = kube::string_at(results, "/lm_eval_version");
  for (const api::Score& score : shared) {
    boost::system::error_code absent;
    if (const boost::json::value* version =
            results.find_pointer("/versions/" + score.task, absent)) {
      conduct["the data or version of " + score.task] = version->is_string()
                                                            ? std::string(version->get_string())
                                                            : boost::json::serialize(*version);
    }
    if (score.samples > 0) conduct["the samples of " + score.task] = std::to_string(score.samples);
  }
  return conduct;
}

void warn_of_conduct(std::vector<std::string>& warnings, const kube::Labels& first,
                     const kube::Labels& second) {
  kube::Labels both = first;
  both.add(second);
  const auto shown = [](std::string_view text) {
    return text.empty() ? "none" : fmt::format("{:?}", truncate(text, 40));
  };
  for (const auto& [what, unused] : both) {
    const auto [a, b] = std::pair(kube::value_of(first, what), kube::value_of(second, what));
    if (a != b)
      warnings.push_back(fmt::format("they differ in {}: {} and {}", what, shown(a), shown(b)));
  }
}

std::string score_name(const api::Score& score) { return score.task + ' ' + score.label(); }

// Those of `scores` that `others` has too.
std::vector<api::Score> shared_scores(std::vector<api::Score> scores,
                                      const std::vector<api::Score>& others, std::string_view job,
                                      std::vector<std::string>& warnings) {
  std::set<std::string> names;
  for (const api::Score& each : others) names.insert(score_name(each));
  std::vector<std::string> alone;
  std::erase_if(scores, [&](const api::Score& each) {
    if (names.contains(score_name(each))) return false;
    alone.push_back(score_name(each));
    return true;
  });
  if (!alone.empty()) {
    warnings.push_back(fmt::format("only {} has {}{}", job,
                                   fmt::join(alone | std::views::take(5), "; "),
                                   alone.size() > 5 ? " and others" : ""));
  }
  return scores;
}

}  // namespace

Comparison compare(const api::LMEvalJob& first, const api::LMEvalJob& second) {
  const std::vector<api::Score> all_first = api::read_scores(first.status.results);
  const std::vector<api::Score> all_second = api::read_scores(second.status.results);
  Comparison made;
  const auto of_first = shared_scores(all_first, all_second, first.metadata.name, made.warnings);
  const auto of_second = shared_scores(all_second, all_first, second.metadata.name, made.warnings);
  for (const api::Score& each : of_first) {
    made.differences.push_back(
        difference_of(each, *std::ranges::find(of_second, score_name(each), score_name)));
  }
  warn_of_conduct(made.warnings, conduct_of(first, of_first), conduct_of(second, of_second));
  return made;
}

std::string format_comparison(const Comparison& comparison) {
  std::vector<std::vector<std::string>> rows{{"TASK", "METRIC", "A", "B", "B-A", "STDERR", "B IS"}};
  for (const Difference& each : comparison.differences) {
    rows.push_back({each.first.task, each.first.label(), format_figure(each.first.value),
                    format_figure(each.second.value), fmt::format("{:+.4f}", each.change),
                    format_figure(each.error), std::string(each.verdict)});
  }
  return format_table(rows);
}

boost::json::object comparison_report(const Comparison& comparison) {
  boost::json::array differences;
  for (const Difference& each : comparison.differences) {
    differences.push_back(boost::json::object{{"task", each.first.task},
                                              {"metric", each.first.metric},
                                              {"filter", each.first.filter},
                                              {"a", each.first.value},
                                              {"b", each.second.value},
                                              {"difference", each.change},
                                              {"stderr", kube::encode(each.error)},
                                              {"verdict", each.verdict}});
  }
  return {{"differences", std::move(differences)}, {"warnings", kube::encode(comparison.warnings)}};
}

}  // namespace drover::eval
