#pragma once

#include <filesystem>

#include "agents/driver/command.h"
#include "agents/driver/lines.h"
#include "agents/driver/relay.h"
#include "agents/driver/reporter.h"

namespace drover::driver {

struct HarnessRun {
  HarnessCommand command;
  Environment environment;
  std::filesystem::path folder;  // For stdout.log and stderr.log, which grow with each run.
  bool confined = false;
  Relay* relay = nullptr;  // Its failure ends the run.
};

struct HarnessEnd {
  ExitStatus status;
  Tail errors;
};

// Runs lm_eval once, and reports its progress. Cancelling the task kills it, which its cache bears:
// it commits each answer before it sends the next request.
Task<Result<HarnessEnd>> run_harness(HarnessRun run, const Censor& censor, Reporter& reporter);

}  // namespace drover::driver
