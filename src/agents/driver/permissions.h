#pragma once

#include <filesystem>

#include "agents/driver/command.h"
#include "agents/driver/options.h"
#include "base/process.h"

namespace drover::driver {

// The pod's variables, with those that stand for a permission forced, and without the credentials
// that only the driver needs.
Environment harness_environment(Environment environment, const Options& options);

// Takes out of `command` what lets it run others' code, and refuses what it cannot take out: an
// argument that asks for it, or task files that bring some.
Result<> forbid_code(HarnessCommand& command, const std::filesystem::path& tasks);

// lm_eval renders tasks' templates in full Jinja, which reaches all of Python. This has Python load
// a module from `folder` first, which swaps in Jinja's sandbox.
Result<> sandbox_templates(const std::filesystem::path& folder, Environment& environment);

}  // namespace drover::driver
