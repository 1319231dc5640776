#pragma once

#include <memory>
#include <optional>
#include <string>

#include "local/actions.h"
#include "local/keeper.h"
#include "local/log_file.h"
#include "local/sandbox.h"

namespace drover::local {

// One run of a container, from its start to its exit: its process, log, hooks and probes.
// It keeps `status` true meanwhile.
class ContainerRun {
 public:
  ContainerRun(Sandbox& sandbox, const Container& spec, Launch launch, Path log,
               ContainerStatus& status);

  // Ends gracefully once `stopping` is true. The sandbox's `changed` must tell of that.
  Task<Terminated> run(const bool& stopping);

  // The end of what it printed, as a termination message may take it.
  std::string_view last_output() const;

 private:
  Task<Result<>> start();
  Task<> collect_exit();
  Task<> watch_health();
  Task<> watch_readiness(const Probe& probe);
  Task<ProbeTally::Verdict> next_verdict(std::string_view kind, const Probe& probe,
                                         ProbeTally& tally);
  Task<> run_hook(const Action& hook, std::string reason, bool& succeeded);
  Task<> end_gracefully();
  Task<> exit_or_end_of_grace(Instant own_limit);
  void condemn(std::string_view why, std::optional<std::int64_t> grace_seconds);

  Sandbox* sandbox_;
  const Container* spec_;
  Launch launch_;
  Target target_;
  ContainerStatus* status_;
  LogFile log_;
  std::string recent_;
  Instant started_ = now();
  std::unique_ptr<KeptProcess> process_;
  std::optional<int> exit_code_;
  std::optional<Duration> condemned_with_grace_;  // Set when a probe or a hook has failed it.
  TaskGroup output_;
  TaskGroup watchers_;
};

}  // namespace drover::local
