#include "replay/replay.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <tuple>

#include "base/files.h"
#include "base/signals.h"
#include "replay/plot.h"
#include "replay/report.h"
#include "replay/summary.h"

namespace drover::replay {
namespace {

Result<Trace> prepare_trace(const Options& options) {
  Result<Trace> trace = read_trace(options.trace, options.block_tokens);
  if (!trace) return trace;
  trace->requests.resize(std::min(trace->requests.size(), options.limit));
  scale_prompts(*trace, options.prompt_scale);
  scale_answers(*trace, options.output_scale, options.max_output_tokens);
  double speed = options.speed;
  if (options.prompt_rate) {
    const std::optional<double> own_rate = prompt_rate(*trace);
    if (!own_rate) return fail("--prompt-rate needs requests that arrive at different times");
    speed = *options.prompt_rate / *own_rate;
  }
  return speed_up(*trace, speed).transform([&] { return std::move(*trace); });
}

Result<std::vector<Target>> prepare_targets(const Options& options) {
  std::vector<Target> targets;
  targets.reserve(options.urls.size());
  for (const std::string& url : options.urls) {
    Result<Target> target = Target::at(url, options.target);
    if (!target) return wrap(target.error(), "--url");
    targets.push_back(std::move(*target));
  }
  return targets;
}

Result<> write_plot(const Options& options, const Trace& trace, std::span<const Outcome> outcomes) {
  if (options.plot.empty()) return {};
  return write_file(options.plot, svg_plot(trace, outcomes), 0644);
}

void replace_terminal_line(std::string_view text) {
  std::ignore = write_all(STDERR_FILENO, fmt::format("\r{}\x1b[K", text));
}

Task<> show_progress(const Player& player) {
  while (true) {
    winsize size{};
    const bool known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    replace_terminal_line(progress_bar(player.progress(), known ? size.ws_col : 80));
    co_await sleep_for(200ms);
  }
}

Task<> play_until_signal(Player& player) {
  StopSignals signals;
  const bool watched = ::isatty(STDERR_FILENO) != 0;
  TaskGroup beside;
  if (watched) beside.spawn(show_progress(player));
  co_await race(player.play(), signals.next());
  if (watched) replace_terminal_line("");
}

Result<> report(const Options& options, const Trace& trace, const Player& player) {
  const Summary summary =
      summarize(trace, player.outcomes(), player.progress().elapsed, options.pooled_tokens);
  const std::string plot = terminal_plot(trace, player.outcomes());
  const std::string text = options.json ? json_report(summary)
                                        : plot + (plot.empty() ? "" : "\n") + text_report(summary);
  if (Result<> printed = write_all(STDOUT_FILENO, text); !printed) return printed;
  if (Result<> drawn = write_plot(options, trace, player.outcomes()); !drawn) return drawn;
  if (summary.answered + summary.failed < summary.planned) return fail("interrupted");
  if (summary.failed > 0) return fail("{} of {} requests failed", summary.failed, summary.planned);
  return {};
}

}  // namespace

Result<> run(const Options& options) {
  const Result<Trace> trace = prepare_trace(options);
  if (!trace) return Failure(trace.error());
  const Loop loop;
  auto targets = prepare_targets(options);
  if (!targets) return Failure(targets.error());
  PlayOptions play = options.play;
  if (play.model.empty()) {
    auto model = block_on(targets->front().find_model());
    if (!model) return wrap(model.error(), "no --model was given, and asking the server failed");
    play.model = std::move(*model);
  }
  // An empty plot first, so that a bad path shows before the run and not after it.
  if (Result<> drawn = write_plot(options, *trace, {}); !drawn) return drawn;

  Player player(*trace, *targets, std::move(play));
  block_on(play_until_signal(player));
  return report(options, *trace, player);
}

}  // namespace drover::replay
