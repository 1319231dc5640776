#pragma once

#include <filesystem>

#include "agents/driver/options.h"
#include "agents/driver/reporter.h"

namespace drover::driver {

// Puts in place the tasks, artifacts and assets that the options name. `scratch` may be used.
Task<Result<>> prepare_inputs(const Options& options, const Environment& environment,
                              std::filesystem::path scratch, Reporter& reporter);

}  // namespace drover::driver
