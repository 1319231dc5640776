#pragma once

#include <functional>

#include "base/signals.h"
#include "local/folder.h"
#include "local/options.h"

namespace drover::local {

// Runs a cluster in this process until a stop signal comes or its folder is deleted, and calls
// `on_ready` once. Nothing is left running when it returns. The caller holds the folder's claim.
Task<Result<>> supervise(const Folder& folder, const ClusterOptions& options, StopSignals& signals,
                         std::function<void(const ClusterStatus&)> on_ready);

// Waits for what a killed supervisor left to die, and kills what would not.
Task<> clear_remains(const Folder& folder);

}  // namespace drover::local
