#pragma once

#include <filesystem>
#include <string_view>

#include "base/process.h"

namespace drover::driver {

// "cuda" if the container was given an NVIDIA or AMD GPU, and else "cpu". It looks at the device
// files, so the image needs no torch.
std::string_view detect_device(const Environment& environment,
                               const std::filesystem::path& devices = "/dev");

}  // namespace drover::driver
