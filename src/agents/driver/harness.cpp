#include "agents/driver/harness.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "agents/driver/confinement.h"
#include "agents/driver/progress.h"
#include "base/files.h"
#include "base/text.h"

namespace drover::driver {
namespace {

constexpr std::size_t max_log_file_bytes = 64U << 20U;
// For what is left in the pipes, which a process that outlived lm_eval may hold open.
constexpr Duration last_output_wait = 2s;

// With several requests at once, lm_eval's bar counts batches.
std::uint64_t requests_per_step(const HarnessRun& run) {
  const auto count = [](const std::optional<std::string>& text) {
    return std::max(parse_number<std::uint32_t>(text.value_or("")).value_or(1), 1U);
  };
  const bool batches = run.relay != nullptr && !run.relay->server().is_chat() &&
                       count(run.command.model_arg("num_concurrent")) > 1;
  return batches ? count(run.command.option("--batch_size")) : 1;
}

// A full disk costs the log, and not the evaluation.
class HarnessLog {
 public:
  explicit HarnessLog(const std::filesystem::path& path)
      : file_(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0664)) {
    std::error_code missing;
    size_ = std::filesystem::file_size(path, missing);
  }

  void add(const std::string& line) {
    Reporter::pass_on(line);
    if (!file_ || size_ >= max_log_file_bytes) return;
    size_ += line.size() + 1;
    std::ignore = write_all(file_.get(), line + '\n');
  }

 private:
  Fd file_;
  std::uintmax_t size_ = 0;
};

// Reads both of lm_eval's streams.
class Transcript {
 public:
  Transcript(const HarnessRun& run, const Censor& censor, Reporter& reporter)
      : censor_(&censor),
        reporter_(&reporter),
        output_log_(run.folder / "stdout.log"),
        error_log_(run.folder / "stderr.log"),
        counter_(requests_per_step(run)) {}

  Task<> follow_output(Fd pipe) {
    LineCutter cutter(
        [this](std::string_view line, bool) { output_log_.add(censor_->clean(line)); });
    co_await follow(std::move(pipe), cutter);
  }

  Task<> follow_errors(Fd pipe) {
    LineCutter cutter([this](std::string_view line, bool redrawn) { take_error(line, redrawn); });
    co_await follow(std::move(pipe), cutter);
  }

  Tail take_tail() { return std::move(tail_); }

 private:
  Task<> follow(Fd fd, LineCutter& cutter) {
    Pollable pipe(std::move(fd));
    std::string block(64U << 10U, '\0');
    for (;;) {
      const ssize_t count = ::read(pipe.fd(), block.data(), block.size());
      if (count > 0) {
        cutter.feed(std::string_view(block).substr(0, count));
        if (cutter.unfinished().ends_with(']')) show_bar(censor_->clean(cutter.unfinished()));
        co_await Yield();
      } else if (count < 0 && errno == EAGAIN) {
        co_await pipe.changed.wait();
      } else {
        break;
      }
    }
    cutter.finish();
  }

  // False if the line is more than a bar: a warning lands right behind the bar of the moment.
  bool show_bar(std::string_view line) {
    const auto bar = DrawnBar::parse(line);
    if (bar && !bar->label.empty()) reporter_->progress(counter_.show(*bar));
    return bar && line.find(']', line.find("%|")) + 1 == line.find_last_not_of(' ') + 1;
  }

  void take_error(std::string_view raw, bool redrawn) {
    const std::string line = censor_->clean(raw);
    const bool is_bar = show_bar(line);
    if (redrawn && (is_bar || line.ends_with("/s]"))) return;  // Or a bar with no total.
    error_log_.add(line);
    if (!is_bar) tail_.add(line);
    if (const std::uint64_t cached = counter_.read(line).value_or(0); cached > 0) {
      reporter_->notice("Resumed", fmt::format("resumed with {} cached answers", cached));
    }
  }

  const Censor* censor_;
  Reporter* reporter_;
  HarnessLog output_log_;
  HarnessLog error_log_;
  RequestCounter counter_;
  Tail tail_;
};

Task<> kill_on_failure(Relay& relay, const Process& process) {
  co_await relay.wait_for_failure();
  process.signal(SIGKILL);
}

}  // namespace

Task<Result<HarnessEnd>> run_harness(HarnessRun run, const Censor& censor, Reporter& reporter) {
  auto output = make_pipe();
  auto errors = make_pipe();
  if (!output || !errors) co_return Failure(output ? errors.error() : output.error());
  const Command command{.argv = run.command.words(),
                        .environment = run.environment,
                        .output = output->write_end.get(),
                        .errors = errors->write_end.get()};
  Confinement confinement;
  const auto port = run.relay == nullptr ? std::nullopt : std::optional(run.relay->port());
  auto process = run.confined ? confinement.start(command, port) : Process::start(command);
  if (!process) co_return wrap(process.error(), "cannot start lm_eval");
  output->write_end = Fd();
  errors->write_end = Fd();

  Transcript transcript(run, censor, reporter);
  TaskGroup readers;
  readers.spawn(transcript.follow_output(std::move(output->read_end)));
  readers.spawn(transcript.follow_errors(std::move(errors->read_end)));
  TaskGroup guard;
  if (run.relay != nullptr) guard.spawn(kill_on_failure(*run.relay, *process));
  const ExitStatus status = co_await process->wait();
  co_await with_deadline(now() + last_output_wait, readers.join());
  co_return HarnessEnd{status, transcript.take_tail()};
}

}  // namespace drover::driver
