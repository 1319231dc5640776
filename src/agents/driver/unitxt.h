#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace drover::driver {

// The file `unitxt` that recipes' tasks include. It names lm_eval's own class.
inline constexpr std::string_view unitxt_include =
    "class: !function lm_eval.tasks.unitxt.task.Unitxt\n";

// Recipe number i becomes the task tr_i.
Result<> write_recipes(std::span<const std::string> recipes, const std::filesystem::path& tasks);

// `artifact` is TYPE|NAME|VALUE. The value is JSON, except that a system prompt is plain text.
Result<> write_artifact(std::string_view artifact, const std::filesystem::path& catalog);

}  // namespace drover::driver
