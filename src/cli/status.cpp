#include <unistd.h>

#include <ranges>

#include "base/async.h"
#include "base/files.h"
#include "base/plain_text.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/view_flags.h"
#include "overview/objects.h"

namespace drover::cli {
namespace {

constexpr Duration shortest_watch_interval = 100ms;

struct StatusFlags {
  ViewFlags view;
  std::optional<std::size_t> rows;
  bool watches = false;
  Duration interval = 2s;
};

Task<Result<overview::Overview>> read_status(const ViewFlags::View* view) {
  const auto objects = co_await overview::read_objects(view->client.get(), view->reach);
  if (!objects) co_return printable_failure(objects.error());
  if (const Result<> sighted = objects->check_sight(); !sighted) co_return Failure(sighted.error());
  co_return overview::summarize(*objects);
}

std::string status_text(const StatusFlags& flags, const overview::Overview& all) {
  if (flags.view.output == "json") return json_line(kube::encode(all));
  overview::Screen screen = screen_of_output();
  screen.rows = flags.rows;
  return overview::format_overview(all, screen);
}

// Each line is overwritten, since clearing the screen first would flicker.
std::string redrawn(std::string_view text) {
  std::string frame;
  const std::size_t height = screen_of_output().height;
  for (const auto line : std::views::split(text, '\n') | std::views::take(height)) {
    frame.append(frame.empty() ? "\x1B[H" : "\n").append("\x1B[K").append(std::string_view(line));
  }
  return frame + "\x1B[J";
}

// A terminal is redrawn. Anything else gets each overview that differs from the last.
Task<Result<>> watch_status(const StatusFlags* flags, const ViewFlags::View* view) {
  const bool is_text = flags->view.output == "text";
  const bool redraws = is_text && output_is_screen();
  boost::json::value last;
  for (bool is_first = true;; is_first = false) {
    const Instant start = now();
    const Result<overview::Overview> all = co_await read_status(view);
    if (!all && is_first) co_return Failure(all.error());
    boost::json::value seen = all ? kube::encode(*all) : boost::json::value(all.error().message);
    if (all) seen.as_object().erase("time");
    const bool is_news = seen != last;
    last = std::move(seen);

    const std::string text = all ? status_text(*flags, *all)
                                 : fmt::format("drover: {}; trying again\n", all.error().message);
    Result<> written;
    if (redraws) {
      written = write_all(STDOUT_FILENO, redrawn(text));
    } else if (is_news) {
      written = write_all(all ? STDOUT_FILENO : STDERR_FILENO,
                          all && is_text && !is_first ? "\n" + text : text);
    }
    if (!written) co_return written;
    // The API server of a large cluster gets three quarters of the time for others.
    co_await sleep_for(std::max(flags->interval, all ? 3 * (now() - start) : 0s));
  }
}

Result<> run_status(const StatusFlags& flags) {
  if (flags.interval < shortest_watch_interval) return fail("--interval must be at least 100ms");
  const Loop loop;
  const auto view = flags.view.open();
  if (!view) return Failure(view.error());
  if (flags.watches) return block_on(watch_status(&flags, &*view));
  return block_on(read_status(&*view)).and_then([&](const overview::Overview& all) {
    return write_all(STDOUT_FILENO, status_text(flags, all));
  });
}

}  // namespace

void add_status_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<StatusFlags>();
  CLI::App& command =
      add_command(app, chosen, "status", "Show models, adapters, sleepers, nodes and evaluations",
                  "drover status -A --watch", [flags] { return run_status(*flags); });
  flags->view.add_to(command);
  command
      .add_option_function<int>(
          "--rows", [flags](int rows) { flags->rows = rows; },
          "For each table, or 0 for all (default: what fits the screen)")
      ->check(CLI::Range(0, 1'000'000));
  CLI::Option* watch = command.add_flag("-w,--watch", flags->watches, "Keep it up to date");
  add_duration(command, "--interval", flags->interval, "The least pause between two looks")
      ->needs(watch);
}

}  // namespace drover::cli
