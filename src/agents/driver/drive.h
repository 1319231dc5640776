#pragma once

#include "agents/driver/options.h"
#include "base/task.h"

namespace drover::driver {

// Runs one evaluation until it ends or a signal stops it, and writes the termination message.
// Gives the exit code.
Task<int> drive(Options options);

}  // namespace drover::driver
