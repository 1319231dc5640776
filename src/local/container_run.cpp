#include "local/container_run.h"

#include "local/container_log.h"

namespace drover::local {
namespace {

// What a process gets between SIGTERM and SIGKILL even when its grace period is used up.
constexpr Duration least_grace = 2s;
constexpr Duration hook_limit = 24h;

// Kubernetes' limits for a termination message that is taken from the log.
constexpr std::size_t message_bytes = 2048;
constexpr std::size_t message_lines = 80;

}  // namespace

ContainerRun::ContainerRun(Sandbox& sandbox, const Container& spec, Launch launch, Path log,
                           ContainerStatus& status)
    : sandbox_(&sandbox),
      spec_(&spec),
      launch_(std::move(launch)),
      target_{&spec, &launch_, sandbox.ip},
      status_(&status),
      log_(std::move(log)) {}

std::string_view ContainerRun::last_output() const { return last_lines(recent_, message_lines); }

Task<Terminated> ContainerRun::run(const bool& stopping) {
  Terminated ending{.started_at = status_time()};
  if (const Result<> started = co_await start(); !started) {
    sandbox_->warn("Failed", fmt::format("container {}: {}", spec_->name, started.error().message));
    co_return Terminated{128, "StartError", started.error().message, ending.started_at,
                         status_time()};
  }
  sandbox_->report("Started", "Started container " + spec_->name);
  watchers_.spawn(collect_exit());
  co_await race(watch_health(), sandbox_->until([&] { return exit_code_ || stopping; }));
  if (!exit_code_) co_await end_gracefully();
  watchers_.cancel();
  co_await with_deadline(now() + 1s, output_.join());

  ending.exit_code = exit_code_.value_or(0);
  ending.reason = ending.exit_code == 0 ? "Completed" : "Error";
  ending.finished_at = status_time();
  co_return ending;
}

Task<Result<>> ContainerRun::start() {
  auto keeper = sandbox_->host->spare_keeper.take();
  if (!keeper) co_return Failure(keeper.error());
  if (auto started = co_await keeper->process->hand_over(launch_.command); !started) {
    co_return started;
  }
  process_ = std::move(keeper->process);
  output_.spawn(pump(std::move(keeper->output), [this](std::string_view text) {
    log_.append(to_records(text, wall_now()));
    recent_ += text;
    if (recent_.size() > message_bytes) recent_.erase(0, recent_.size() - message_bytes);
    sandbox_->host->logged.notify_all();
  }));
  status_->state = {.running = Running{status_time()}};
  sandbox_->changed.notify_all();
  co_return Result<>();
}

Task<> ContainerRun::collect_exit() {
  exit_code_ = co_await process_->wait();
  sandbox_->changed.notify_all();
}

// Returns only to have the container killed.
Task<> ContainerRun::watch_health() {
  using enum ProbeTally::Verdict;
  bool hook_succeeded = true;
  if (const auto& hook = spec_->lifecycle.post_start) {
    co_await run_hook(*hook, "FailedPostStartHook", hook_succeeded);
  }
  if (!hook_succeeded) co_return condemn("its postStart hook", std::nullopt);
  if (const auto& probe = spec_->startup_probe) {
    ProbeTally tally(*probe, true);
    if (co_await next_verdict("Startup", *probe, tally) == failing) {
      co_return condemn("its startup probe", probe->termination_grace_period_seconds);
    }
  }
  status_->started = true;
  status_->ready = !spec_->readiness_probe;
  sandbox_->changed.notify_all();
  if (spec_->readiness_probe) watchers_.spawn(watch_readiness(*spec_->readiness_probe));

  const auto& probe = spec_->liveness_probe;
  if (!probe) co_return co_await sleep_until(never);
  ProbeTally tally(*probe, false);
  for (auto verdict = passing; verdict != failing;) {
    verdict = co_await next_verdict("Liveness", *probe, tally);
  }
  condemn("its liveness probe", probe->termination_grace_period_seconds);
}

// It goes on while the container stops, so that one which closes its port stops being ready.
Task<> ContainerRun::watch_readiness(const Probe& probe) {
  ProbeTally tally(probe, true);
  while (true) {
    const auto verdict = co_await next_verdict("Readiness", probe, tally);
    status_->ready = verdict == ProbeTally::Verdict::passing;
    sandbox_->changed.notify_all();
  }
}

Task<ProbeTally::Verdict> ContainerRun::next_verdict(std::string_view kind, const Probe& probe,
                                                     ProbeTally& tally) {
  const ProbeTally::Verdict before = tally.verdict();
  const Instant first = started_ + spec_seconds(probe.initial_delay_seconds);
  const Action action = action_of(probe, *spec_);
  while (tally.verdict() == before) {
    co_await sleep_until(std::max(first, tally.next_probe()));
    const Instant asked = now();
    const Result<> result = co_await perform(action, target_, spec_seconds(probe.timeout_seconds));
    if (tally.record(result.has_value(), asked) && !result) {
      sandbox_->warn("Unhealthy", fmt::format("{} probe of container {} failed: {}", kind,
                                              spec_->name, result.error().message));
    }
  }
  co_return tally.verdict();
}

Task<> ContainerRun::run_hook(const Action& hook, std::string reason, bool& succeeded) {
  const Result<> result = co_await perform(hook, target_, hook_limit);
  succeeded = result.has_value();
  if (!result) {
    sandbox_->warn(reason, fmt::format("container {}: {}", spec_->name, result.error().message));
  }
}

void ContainerRun::condemn(std::string_view why, std::optional<std::int64_t> grace_seconds) {
  condemned_with_grace_ =
      spec_seconds(grace_seconds.value_or(sandbox_->pod->spec.termination_grace_period_seconds));
  sandbox_->report("Killing", fmt::format("Container {} failed {}", spec_->name, why));
}

Task<> ContainerRun::end_gracefully() {
  if (!condemned_with_grace_) sandbox_->report("Killing", "Stopping container " + spec_->name);
  const Instant own_limit = condemned_with_grace_ ? now() + *condemned_with_grace_ : never;
  bool ignored = false;
  if (const auto& hook = spec_->lifecycle.pre_stop) {
    co_await race(exit_or_end_of_grace(own_limit), run_hook(*hook, "FailedPreStopHook", ignored));
  }
  const auto has_exited = [this] { return exit_code_.has_value(); };
  process_->terminate();
  co_await with_deadline(now() + least_grace, sandbox_->until(has_exited));
  co_await exit_or_end_of_grace(own_limit);
  process_->kill();
  co_await sandbox_->until(has_exited);
}

Task<> ContainerRun::exit_or_end_of_grace(Instant own_limit) {
  while (!exit_code_) {
    if (!co_await wait_until(sandbox_->changed, std::min(own_limit, sandbox_->kill_at))) co_return;
  }
}

}  // namespace drover::local
