#pragma once

#include <sys/types.h>

#include <filesystem>
#include <vector>

#include "base/clock.h"
#include "base/task.h"

// What /proc says about processes that are not our direct, known children.
namespace drover::local {

// Every process of a container has this variable, set to the container's folder.
inline constexpr const char* container_marker = "DROVER_CONTAINER_DIR";

// False once it has given up its files and ports, though nobody may have reaped it yet.
bool is_alive(pid_t pid);

// Whether all of them ended within `limit`.
Task<bool> wait_until_gone(std::vector<pid_t> pids, Duration limit);

std::vector<pid_t> children_of(pid_t parent);

// Kills the processes whose marker lies in `folder`, and waits up to 5 s for them. Keepers leave
// none, so this finds something only after a keeper was itself killed.
Task<> kill_strays(std::filesystem::path folder);

}  // namespace drover::local
