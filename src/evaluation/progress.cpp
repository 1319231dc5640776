#include "evaluation/progress.h"

#include <algorithm>

#include "base/text.h"

namespace drover::evaluation {
namespace {

constexpr std::size_t most_bars = 10;
constexpr std::size_t most_warnings = 5;

std::string clipped(std::string_view text, std::size_t limit) {
  return valid_utf8(truncate(text, limit));
}

}  // namespace

void Progress::add(api::EvalReport report) {
  using Kind = api::EvalReport::Kind;
  ++reports;
  if (report.kind == Kind::results) {
    if (report.text.size() <= api::max_eval_results_bytes) results = std::move(report.text);
  } else if (report.kind == Kind::notice) {
    activity = clipped(report.text, 512);
  } else if (report.kind == Kind::warning) {
    api::EvalReport kept{report.kind, clipped(report.reason, 64), clipped(report.text, 512)};
    if (warnings.size() < most_warnings && !std::ranges::contains(warnings, kept))
      warnings.push_back(std::move(kept));
  } else if (report.kind == Kind::progress) {
    const api::EvalBar& bar = report.bar;
    activity = clipped(bar.label, 256);
    if (!bars.empty() && bars.back().message == activity) bars.pop_back();
    if (bars.size() == most_bars) bars.erase(bars.begin());
    bars.push_back({activity, clipped(bar.percent, 8), clipped(bar.count, 48),
                    clipped(bar.elapsed, 24), clipped(bar.remaining, 24)});
  }
}

void LogReader::feed(std::string_view piece) {
  while (!piece.empty()) {
    const std::size_t end = piece.find('\n');
    const std::string_view part = piece.substr(0, end);
    if (!skipping_) skipping_ = line_.size() + part.size() > api::max_eval_line_bytes;
    if (!skipping_) {
      line_ += part;
      skipping_ = !line_.starts_with(api::eval_report_mark.substr(0, line_.size()));
    }
    if (end == std::string_view::npos) return;
    if (auto report = skipping_ ? std::nullopt : api::parse_eval_report(line_))
      progress_.add(std::move(*report));
    line_.clear();
    skipping_ = false;
    piece.remove_prefix(end + 1);
  }
}

}  // namespace drover::evaluation
