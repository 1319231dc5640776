#include "replay/summary.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>

#include "replay/pooled_cache.h"

namespace drover::replay {
namespace {

double ratio_of(std::size_t part, std::size_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

bool was_answered(const Outcome& outcome) { return outcome.ended && !outcome.problem; }

template <class Time>
std::optional<Percentiles> percentiles_over(std::span<const Outcome> outcomes, Time time_of) {
  std::vector<double> seconds;
  for (const Outcome& outcome : outcomes) {
    if (const std::optional<Duration> time = time_of(outcome)) seconds.push_back(to_seconds(*time));
  }
  return Percentiles::of(std::move(seconds));
}

// vLLM leaves the count of cached tokens out when it is zero.
void add_usage(std::optional<Usage>& sum, const Usage& usage) {
  if (!sum) sum.emplace();
  sum->prompt_tokens += usage.prompt_tokens;
  sum->output_tokens += usage.output_tokens;
  if (usage.cached_tokens)
    sum->cached_tokens = sum->cached_tokens.value_or(0) + *usage.cached_tokens;
}

std::optional<double> pooled_hits(const Trace& trace, std::span<const Outcome> outcomes,
                                  std::size_t capacity_tokens) {
  PooledCache cache(capacity_tokens, trace.block_tokens);
  std::size_t hits = 0;
  std::size_t tokens = 0;
  for (const auto& [request, outcome] : std::views::zip(trace.requests, outcomes)) {
    if (!was_answered(outcome)) continue;
    hits += cache.serve(request);
    tokens += request.input_tokens;
  }
  return tokens > 0 ? std::optional(ratio_of(hits, tokens)) : std::nullopt;
}

}  // namespace

std::optional<Percentiles> Percentiles::of(std::vector<double> seconds) {
  if (seconds.empty()) return std::nullopt;
  std::ranges::sort(seconds);
  const auto at = [&](std::size_t percent) {
    return seconds[(seconds.size() * percent + 99) / 100 - 1];
  };
  const double sum = std::reduce(seconds.begin(), seconds.end());
  return Percentiles{at(50), at(90), at(99), at(100), sum / static_cast<double>(seconds.size())};
}

std::optional<double> Summary::hit_ratio() const {
  if (!usage || !usage->cached_tokens || usage->prompt_tokens == 0) return std::nullopt;
  return ratio_of(*usage->cached_tokens, usage->prompt_tokens);
}

bool Summary::lagged() const {
  constexpr double least_seconds = 0.01;
  constexpr double share_of_ttft = 0.1;
  return send_lag && ttft && send_lag->p99 > std::max(least_seconds, ttft->p50 * share_of_ttft);
}

Summary summarize(const Trace& trace, std::span<const Outcome> outcomes, Duration elapsed,
                  std::optional<std::size_t> pooled_tokens) {
  Summary summary{.planned = trace.requests.size(),
                  .sent = outcomes.size(),
                  .seconds = to_seconds(elapsed),
                  .offered_prompt_rate = prompt_rate(trace),
                  .pooled_tokens = pooled_tokens};
  for (const auto& [request, outcome] : std::views::zip(trace.requests, outcomes)) {
    if (outcome.was_held) ++summary.held;
    if (outcome.problem) {
      ++summary.failed;
      const ProblemCount first{0, request.line, outcome.problem->message};
      ++summary.problems.try_emplace(outcome.problem->kind, first).first->second.count;
    } else if (outcome.ended) {
      ++summary.answered;
      if (outcome.usage) add_usage(summary.usage, *outcome.usage);
    }
  }
  summary.ttft = percentiles_over(outcomes, [](const Outcome& one) { return one.ttft(); });
  summary.whole_answer = percentiles_over(
      outcomes, [](const Outcome& one) { return was_answered(one) ? one.ended : std::nullopt; });
  summary.send_lag = percentiles_over(outcomes, [](const Outcome& one) {
    return one.was_held ? std::nullopt : std::optional(one.sent);
  });
  summary.pooled_hit_ratio =
      pooled_hits(trace, outcomes, pooled_tokens.value_or(std::numeric_limits<std::size_t>::max()));
  return summary;
}

}  // namespace drover::replay
