#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drover::api {

// One number of lm-evaluation-harness' results.
struct Score {
  // "exact_match", or "exact_match,strict-match" where the task filters its answers.
  std::string label() const { return filter == "none" ? metric : metric + "," + filter; }

  std::string task;
  std::string metric;
  std::string filter;
  double value = 0;
  std::optional<double> error;  // Its standard error.
  bool higher_is_better = true;
  std::int64_t samples = 0;  // 0 if the results do not say.

  bool operator==(const Score&) const = default;
};

// In the order of the results. Text that is not such results gives none.
std::vector<Score> read_scores(std::string_view results_json);

}  // namespace drover::api
