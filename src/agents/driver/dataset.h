#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"

namespace drover::driver {

// Makes a task of lm_eval in `into` for each dataset in `from`, which holds the keys of ConfigMaps
// as files, and returns the tasks' names. agents/dataset/keys.h says what the keys are.
Result<std::vector<std::string>> write_dataset_tasks(const std::filesystem::path& from,
                                                     const std::filesystem::path& into);

}  // namespace drover::driver
