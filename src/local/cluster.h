#pragma once

#include <filesystem>
#include <functional>

#include "base/task.h"
#include "local/folder.h"
#include "local/options.h"

// The one-machine cluster, as the command line sees it.
namespace drover::local {

using OnReady = std::function<void(const Folder&, const ClusterStatus&)>;

// Starts the cluster unless it runs already, and calls `on_ready` once it is ready. In the
// background it then returns; in the foreground it runs until a stop signal comes. A failure or a
// stop signal on the way leaves nothing running.
Task<Result<>> up_in_background(ClusterOptions options, OnReady on_ready);
Task<Result<>> up_in_foreground(ClusterOptions options, OnReady on_ready);

// Returns once no process of the cluster is left. False if it was not running.
Task<Result<bool>> down(std::filesystem::path dir);

}  // namespace drover::local
