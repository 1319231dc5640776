#include "local/part.h"

#include <csignal>

#include "base/backoff.h"
#include "base/text.h"

namespace drover::local {
namespace {

constexpr std::size_t recent_bytes = 8192;
constexpr std::size_t lines_shown = 15;

// A part that lasted this long has recovered, and its next restart is quick again.
constexpr Duration steady_run = 10s;

}  // namespace

Part::Part(std::string name, Command command, std::filesystem::path log, Listener listener)
    : name_(std::move(name)),
      command_(std::move(command)),
      log_(std::move(log)),
      listener_(std::move(listener)) {
  runner_.spawn(keep_running());
}

std::optional<pid_t> Part::pid() const {
  return process_ ? std::optional(process_->pid()) : std::nullopt;
}

Error Part::explain(std::string_view problem) const {
  std::string message = fmt::format("{} {}", name_, problem);
  if (!recent_.empty()) message += fmt::format(". The end of {}:", log_.path().native());
  for (const std::string_view line : split(last_lines(recent_, lines_shown), '\n')) {
    message.append("\n  ").append(line);
  }
  return {valid_utf8(message)};
}

Task<> Part::stop(Duration grace) {
  runner_.cancel();
  if (!process_) co_return;
  if (grace == 0s) process_->signal(SIGKILL);
  process_->signal(SIGCONT);  // One that was paused could not act on SIGTERM.
  co_await process_->stop(grace);
  process_.reset();
  co_await with_deadline(now() + 1s, output_.join());
}

Task<> Part::keep_running() {
  Backoff backoff(100ms, 10s);
  while (true) {
    const Instant started = now();
    const std::string ending = co_await run_once();
    listener_(*this, ending);
    if (now() - started >= steady_run) backoff.reset();
    co_await sleep_for(backoff.next());
  }
}

Task<std::string> Part::run_once() {
  auto pipe = make_pipe();
  if (!pipe) co_return "did not start: " + pipe.error().message;
  command_.output = command_.errors = pipe->write_end.get();
  auto started = Process::start(command_);
  pipe->write_end = Fd();
  if (!started) co_return "did not start: " + started.error().message;
  process_ = std::move(*started);
  output_.spawn(pump(std::move(pipe->read_end), [this](std::string_view text) { record(text); }));
  listener_(*this, "started");

  const ExitStatus status = co_await process_->wait();
  process_.reset();
  co_await with_deadline(now() + 1s, output_.join());
  output_.cancel();
  co_return status.signal != 0 ? fmt::format("was ended by signal {}", status.signal)
                               : fmt::format("exited with status {}", status.code);
}

void Part::record(std::string_view output) {
  log_.append(output);
  recent_ += output;
  if (recent_.size() > recent_bytes) recent_.erase(0, recent_.size() - recent_bytes);
}

}  // namespace drover::local
