#include "agents/driver/reporter.h"

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

namespace drover::driver {
namespace {

using ReportKind = api::EvalReport::Kind;

constexpr std::size_t max_notice_bytes = 1000;

// A log that nobody takes is no reason to stop an evaluation.
void print_line(std::string line) { std::ignore = write_all(STDOUT_FILENO, line += '\n'); }

}  // namespace

void Reporter::started() { emit({.kind = ReportKind::started}); }

void Reporter::progress(api::EvalBar bar) {
  if (waiting_ && waiting_->label != bar.label) flush();
  waiting_ = std::move(bar);
}

void Reporter::notice(std::string_view reason, std::string_view text) {
  flush();
  emit({.kind = ReportKind::notice,
        .reason = std::string(reason),
        .text = std::string(truncate(censor_->clean(text), max_notice_bytes))});
}

void Reporter::warning(std::string_view reason, std::string_view text) {
  flush();
  emit({.kind = ReportKind::warning,
        .reason = std::string(reason),
        .text = std::string(truncate(censor_->clean(text), max_notice_bytes))});
}

void Reporter::results(std::string json) {
  flush();
  emit({.kind = ReportKind::results, .text = std::move(json)});
}

void Reporter::pass_on(std::string_view line) { print_line(api::without_eval_marks(line)); }

void Reporter::flush() {
  if (waiting_) emit({.kind = ReportKind::progress, .bar = std::move(*waiting_)});
  waiting_.reset();
}

Task<> Reporter::flush_every_second() {
  for (;;) {
    co_await sleep_for(1s);
    flush();
  }
}

void Reporter::emit(const api::EvalReport& report) {
  if (report == last_) return;
  last_ = report;
  print_line(api::format_eval_report(report));
}

}  // namespace drover::driver
