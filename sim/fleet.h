#pragma once

#include "base/task.h"
#include "sim/options.h"

namespace drover::sim {

// Serves every endpoint until a signal comes and the open requests are answered.
Task<Result<>> run_fleet(const Options& options);

}  // namespace drover::sim
