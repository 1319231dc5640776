#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What `drover driver` tells the evaluation controller: marked lines in its pod's log while it
// runs, and the container's termination message when it ends.
namespace drover::api {

// Begins a marked line. A JSON object follows.
inline constexpr std::string_view eval_report_mark = "@drover-report ";
inline constexpr std::size_t max_eval_results_bytes = 128U << 10U;
// No line that the driver writes is longer.
inline constexpr std::size_t max_eval_line_bytes = (2 * max_eval_results_bytes) + 1024;
// The kubelet's limit for one container.
inline constexpr std::size_t max_eval_ending_bytes = 4096;
// The driver's exit code after SIGTERM, which is no failure of the job.
inline constexpr int eval_interrupted_code = 143;

// One of lm_eval's progress bars, in the spelling of `status.progressBars`.
struct EvalBar {
  std::string label;      // "Requesting API"
  std::string percent;    // "42%"
  std::string count;      // "21/50"
  std::string elapsed;    // "0:01:05"
  std::string remaining;  // "0:00:00" while it is unknown.

  bool operator==(const EvalBar&) const = default;
};

struct EvalReport {
  enum class Kind : std::uint8_t {
    started,   // The first line of a run.
    progress,  // `bar` replaces the last one if that has its label, and else follows it.
    notice,    // `text` says what goes on now, until the next notice or bar.
    warning,   // `text` holds for the whole run, such as a permission that cannot be enforced.
    results,   // `text` is lm_eval's results JSON, capped. Only a run that succeeds has one.
  };

  Kind kind = Kind::started;
  std::string reason{};  // Of a notice or a warning: a word in CamelCase, fit for an Event.
  std::string text{};
  EvalBar bar{};

  bool operator==(const EvalReport&) const = default;
};

// Without the newline.
std::string format_eval_report(const EvalReport& report);
// Nothing for any other line, and for a kind that this version does not know.
std::optional<EvalReport> parse_eval_report(std::string_view line);
// Another program's line, changed if need be so that no part of it passes for a marked one.
std::string without_eval_marks(std::string_view line);

struct EvalEnding {
  bool succeeded = false;
  bool interrupted = false;  // By a signal to the driver. Another pod may go on from the cache.
  std::string message{};     // After a failure: the cause, then lm_eval's last lines.
  // Results JSON with only `results`, `higher_is_better` and `n-samples`. Empty if it did not fit.
  std::string scores{};

  bool operator==(const EvalEnding&) const = default;
};

// At most `max_eval_ending_bytes`: the scores go first, and then the middle of the message.
std::string format_eval_ending(const EvalEnding& ending);
// Nothing unless a driver wrote it.
std::optional<EvalEnding> parse_eval_ending(std::string_view text);

}  // namespace drover::api
