#include "replay/report.h"

#include <algorithm>

#include <boost/json.hpp>

namespace drover::replay {
namespace {

std::string with_commas(std::size_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string report_row(std::string_view title, std::string_view text) {
  return fmt::format("{:<14}{}\n", title, text);
}

std::string times_row(std::string_view title, const std::optional<Percentiles>& times) {
  if (!times) return "";
  std::string cells;
  for (const double seconds : {times->p50, times->p90, times->p99, times->max, times->mean}) {
    cells += fmt::format("{:>10}", format_seconds(seconds));
  }
  return report_row(title, cells);
}

std::string requests_row(const Summary& summary) {
  std::string text = with_commas(summary.answered) + " answered";
  const std::pair<std::size_t, std::string_view> others[] = {
      {summary.failed, "failed"},
      {summary.unfinished(), "unfinished"},
      {summary.planned - summary.sent, "not sent"}};
  for (const auto& [count, word] : others) {
    if (count > 0) text += fmt::format(", {} {}", with_commas(count), word);
  }
  return report_row("Requests", fmt::format("{} in {}", text, format_seconds(summary.seconds)));
}

std::string cache_rows(const Summary& summary) {
  if (!summary.pooled_hit_ratio) return "";
  const std::optional<double> hits = summary.hit_ratio();
  const std::string cache = summary.pooled_tokens
                                ? fmt::format("of {} tokens", with_commas(*summary.pooled_tokens))
                                : "without a limit";
  return report_row("Cache hits", hits ? fmt::format("{:.1f}% of prompt tokens", *hits * 100)
                                       : "not reported by the server") +
         report_row("", fmt::format("{:.1f}% for one pooled cache {}",
                                    *summary.pooled_hit_ratio * 100, cache));
}

std::string caveats(const Summary& summary) {
  std::string text;
  for (const auto& [kind, seen] : summary.problems) {
    text += fmt::format("{} failed: {}. The first, from line {}: {}\n", with_commas(seen.count),
                        kind, seen.first_line, seen.first_message);
  }
  if (summary.held > 0) {
    text += fmt::format("{} waited for room under --max-open, which their times include.\n",
                        with_commas(summary.held));
  }
  if (summary.lagged()) {
    text += fmt::format(
        "The replayer lagged: 1% of requests left {} late or more, which their "
        "times include.\n",
        format_seconds(summary.send_lag->p99));
  }
  return text.empty() ? "" : "\n" + text;
}

template <class T>
boost::json::value or_null(const std::optional<T>& value) {
  return value ? boost::json::value(*value) : nullptr;
}

boost::json::value or_null(const std::optional<Percentiles>& times) {
  if (!times) return nullptr;
  return {{"p50", times->p50},
          {"p90", times->p90},
          {"p99", times->p99},
          {"max", times->max},
          {"mean", times->mean}};
}

boost::json::value or_null(const std::optional<Usage>& usage) {
  if (!usage) return nullptr;
  return {{"prompt_tokens", usage->prompt_tokens},
          {"output_tokens", usage->output_tokens},
          {"cached_tokens", or_null(usage->cached_tokens)}};
}

std::string minutes_and_seconds(Duration time) {
  const auto seconds = std::chrono::round<std::chrono::seconds>(time).count();
  return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
}

}  // namespace

std::string format_seconds(double seconds) {
  const bool small = seconds < 0.9995;
  const double value = small ? seconds * 1000 : seconds;
  const int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
  return fmt::format("{:.{}f} {}", value, decimals, small ? "ms" : "s");
}

std::string text_report(const Summary& summary) {
  std::string text = requests_row(summary);
  if (const auto rate = summary.offered_prompt_rate) {
    text += report_row("Offered",
                       fmt::format("{} prompt tokens a second", with_commas(std::llround(*rate))));
  }
  if (const auto& usage = summary.usage) {
    text += report_row("Tokens", fmt::format("{} in and {} out, by the server's count",
                                             with_commas(usage->prompt_tokens),
                                             with_commas(usage->output_tokens)));
  }
  text += cache_rows(summary);
  if (summary.ttft) {
    text += "\n" + report_row("", fmt::format("{:>10}{:>10}{:>10}{:>10}{:>10}", "p50", "p90", "p99",
                                              "max", "mean"));
    text +=
        times_row("First token", summary.ttft) + times_row("Whole answer", summary.whole_answer);
  }
  return text + caveats(summary);
}

std::string json_report(const Summary& summary) {
  boost::json::object errors;
  for (const auto& [kind, seen] : summary.problems) {
    errors[kind] = {{"count", seen.count},
                    {"first_line", seen.first_line},
                    {"first_message", seen.first_message}};
  }
  const boost::json::value report = {{"requests",
                                      {{"planned", summary.planned},
                                       {"sent", summary.sent},
                                       {"answered", summary.answered},
                                       {"failed", summary.failed},
                                       {"unfinished", summary.unfinished()},
                                       {"held", summary.held}}},
                                     {"errors", errors},
                                     {"seconds", summary.seconds},
                                     {"offered_prompt_rate", or_null(summary.offered_prompt_rate)},
                                     {"ttft_seconds", or_null(summary.ttft)},
                                     {"answer_seconds", or_null(summary.whole_answer)},
                                     {"send_lag_seconds", or_null(summary.send_lag)},
                                     {"lagged", summary.lagged()},
                                     {"usage", or_null(summary.usage)},
                                     {"cache",
                                      {{"hit_ratio", or_null(summary.hit_ratio())},
                                       {"pooled_hit_ratio", or_null(summary.pooled_hit_ratio)},
                                       {"pooled_tokens", or_null(summary.pooled_tokens)}}}};
  return boost::json::serialize(report) + '\n';
}

std::string progress_bar(const Progress& progress, std::size_t columns) {
  constexpr std::size_t widest_bar = 30;
  std::string words = fmt::format(" {}/{}, {} open", progress.ended, progress.total,
                                  progress.sent - progress.ended);
  if (progress.failed > 0) words += fmt::format(", {} failed", progress.failed);
  if (progress.until_last_send > 0s) {
    words += fmt::format(", {} left", minutes_and_seconds(progress.until_last_send));
  }
  words.resize(std::min(words.size(), columns - 1));
  const std::size_t width = std::min(widest_bar, columns - 1 - words.size());
  std::string bar;
  for (std::size_t i = 1; i <= width; ++i) {
    const std::size_t reached = (i * progress.total + width - 1) / width;
    bar += progress.ended >= reached ? "█" : progress.sent >= reached ? "▒" : "·";
  }
  return bar + words;
}

}  // namespace drover::replay
