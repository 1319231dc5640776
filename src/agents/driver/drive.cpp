#include "agents/driver/drive.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>

#include "agents/driver/evaluation.h"
#include "base/files.h"
#include "base/signals.h"
#include "base/text.h"

namespace drover::driver {
namespace {

Task<> evaluate(const Options& options, Censor& censor, Reporter& reporter,
                api::EvalEnding& ending) {
  Evaluation evaluation(options, censor, reporter);
  auto scores = co_await evaluation.run();
  if (scores) {
    ending = {.succeeded = true, .scores = std::move(*scores)};
  } else {
    ending = {.message = censor.clean(scores.error().message)};
  }
}

// In place, since the kubelet mounts this one file.
Result<> write_ending(const std::filesystem::path& path, const api::EvalEnding& ending) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!file) return system_failure(path.string());
  return write_all(file.get(), api::format_eval_ending(ending));
}

}  // namespace

Task<int> drive(Options options) {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  // Keeps lm_eval, which has the same user, out of our memory, variables and descriptors.
  ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
  StopSignals signals;
  Censor censor(HarnessCommand(options.command), current_environment());
  Reporter reporter(censor);
  reporter.started();
  TaskGroup ticking;
  ticking.spawn(reporter.flush_every_second());

  api::EvalEnding ending{.interrupted = true, .message = "the pod was told to stop"};
  co_await race(evaluate(options, censor, reporter, ending), signals.next());
  reporter.flush();
  if (!ending.succeeded) {
    const std::string_view message = ending.message;
    Reporter::pass_on(fmt::format("drover: {}", message.substr(0, message.find("\nIts last"))));
  }
  if (!options.termination_log.empty()) {
    if (const auto written = write_ending(options.termination_log, ending); !written) {
      Reporter::pass_on(fmt::format("drover: {}", written.error().message));
    }
  }
  if (ending.succeeded) co_return 0;
  co_return ending.interrupted ? api::eval_interrupted_code : 1;
}

}  // namespace drover::driver
