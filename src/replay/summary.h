#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "replay/outcome.h"
#include "replay/trace.h"

namespace drover::replay {

// In seconds. Each percentile is a value that occurred: the smallest with that share at or below
// it.
struct Percentiles {
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double max = 0;
  double mean = 0;

  static std::optional<Percentiles> of(std::vector<double> seconds);
};

struct ProblemCount {
  std::size_t count = 0;
  std::size_t first_line = 0;
  std::string first_message;
};

struct Summary {
  std::size_t planned = 0;
  std::size_t sent = 0;
  std::size_t answered = 0;
  std::size_t failed = 0;
  std::size_t held = 0;
  std::map<std::string, ProblemCount> problems;  // By kind.

  double seconds = 0;
  std::optional<double> offered_prompt_rate;
  std::optional<Percentiles> ttft;
  std::optional<Percentiles> whole_answer;
  std::optional<Percentiles> send_lag;  // Of the requests that were not held.

  std::optional<Usage> usage;                // Summed over the answers that had one.
  std::optional<std::size_t> pooled_tokens;  // Nothing for a cache without a limit.
  std::optional<double> pooled_hit_ratio;    // Over the answered requests.

  std::size_t unfinished() const { return sent - answered - failed; }
  std::optional<double> hit_ratio() const;

  // Whether the replayer's own lateness is a noticeable part of the times to first token.
  bool lagged() const;
};

Summary summarize(const Trace& trace, std::span<const Outcome> outcomes, Duration elapsed,
                  std::optional<std::size_t> pooled_tokens);

}  // namespace drover::replay
