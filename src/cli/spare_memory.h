#pragma once

#include "base/task.h"

namespace drover::cli {

// Gives freed memory back to the system every 10 s. The allocator does so only while it is busy, so
// an idle process would keep all that reading the cluster took.
Task<> return_spare_memory();

}  // namespace drover::cli
