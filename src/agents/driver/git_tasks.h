#pragma once

#include <filesystem>

#include "agents/driver/options.h"
#include "base/process.h"

namespace drover::driver {

// Clones into `scratch` with the `git` program, and copies the source's path into `tasks`.
Task<Result<>> fetch_git_tasks(GitSource source, std::filesystem::path scratch,
                               std::filesystem::path tasks, Environment environment);

}  // namespace drover::driver
