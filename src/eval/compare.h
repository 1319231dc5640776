#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/lm_eval_job.h"
#include "api/scores.h"

namespace drover::eval {

struct Difference {
  api::Score first;
  api::Score second;
  double change = 0;            // From the first to the second.
  std::optional<double> error;  // Its standard error.
  std::string_view verdict;     // Of the second: "better", "worse", "within noise" or "unknown".
};

struct Comparison {
  std::vector<Difference> differences;
  std::vector<std::string> warnings;  // How the two were not run alike.
};

// Both must have their results.
Comparison compare(const api::LMEvalJob& first, const api::LMEvalJob& second);

std::string format_comparison(const Comparison& comparison);
boost::json::object comparison_report(const Comparison& comparison);

}  // namespace drover::eval
