#include "evaluation/gate/verdict.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/ranges.h>

namespace drover::gate {
namespace {

constexpr std::size_t most_scores_shown = 100;
// 0.8 - 0.7 is a little over 0.1.
constexpr double rounding = 1e-9;

// A group such as mmlu is judged by its own score, since one of its many small parts will always
// drop by chance. A tag has no score, so then every task's counts.
std::vector<api::Score> scores_that_count(const api::GateSpec& spec,
                                          std::vector<api::Score> scores) {
  const auto has_score = [&](const std::string& task) {
    return std::ranges::contains(scores, task, &api::Score::task);
  };
  const bool all_named = std::ranges::all_of(spec.tasks, has_score);
  std::erase_if(scores, [&](const api::Score& score) {
    const bool is_wanted = spec.metrics.empty() ||
                           std::ranges::contains(spec.metrics, score.metric) ||
                           std::ranges::contains(spec.metrics, score.label());
    return !is_wanted || (all_named && !std::ranges::contains(spec.tasks, score.task));
  });
  return scores;
}

Result<> check_metrics(const api::GateSpec& spec, const std::vector<api::Score>& scores) {
  if (scores.empty()) return fail("the baseline's results have no scores");
  std::set<std::string> known;
  for (const api::Score& score : scores) known.insert({score.metric, score.label()});
  for (const std::string& metric : spec.metrics) {
    if (!known.contains(metric))
      return fail("spec.metrics: no task has {:?}; they have {:?}", metric, fmt::join(known, ", "));
  }
  return {};
}

api::GateScore compare(const api::Score& old, const api::Score& fresh, double max_drop) {
  api::Measured drop{old.higher_is_better ? old.value - fresh.value : fresh.value - old.value};
  if (old.error && fresh.error) drop.standard_error = std::hypot(*old.error, *fresh.error);
  return {old.task,
          old.label(),
          {old.value, old.error},
          {fresh.value, fresh.error},
          drop,
          drop.value <= max_drop + rounding};
}

std::string shown(const api::Measured& score) {
  return score.standard_error ? fmt::format("{:.4f} ± {:.4f}", score.value, *score.standard_error)
                              : fmt::format("{:.4f}", score.value);
}

}  // namespace

Result<Verdict> judge(const api::GateSpec& spec, const std::vector<api::Score>& baseline,
                      const std::vector<api::Score>& candidate) {
  if (auto fine = check_metrics(spec, baseline); !fine) return Failure(fine.error());
  Verdict verdict;
  for (const api::Score& old : scores_that_count(spec, baseline)) {
    const auto fresh = std::ranges::find_if(candidate, [&](const api::Score& each) {
      return each.task == old.task && each.metric == old.metric && each.filter == old.filter;
    });
    if (fresh == candidate.end())
      return fail("the candidate's results have no {} for {}", old.label(), old.task);
    if (old.samples > 0 && fresh->samples > 0 && old.samples != fresh->samples) {
      return fail("{} had {} documents for the baseline and {} for the candidate", old.task,
                  old.samples, fresh->samples);
    }
    verdict.scores.push_back(compare(old, *fresh, spec.max_drop));
  }
  if (verdict.scores.empty()) return fail("spec.metrics: none of spec.tasks has any of them");

  const api::GateScore worst = std::ranges::max(
      verdict.scores, {}, [](const api::GateScore& score) { return score.drop.value; });
  verdict.passed = worst.passed;
  verdict.message = fmt::format("{} {} went from {} to {}, {} the allowed drop of {}", worst.task,
                                worst.metric, shown(worst.baseline), shown(worst.candidate),
                                verdict.passed ? "within" : "beyond", spec.max_drop);
  std::ranges::stable_sort(verdict.scores, {}, &api::GateScore::passed);
  verdict.scores.resize(std::min(verdict.scores.size(), most_scores_shown));
  return verdict;
}

}  // namespace drover::gate
