#include "agents/driver/device.h"

#include "base/text.h"

namespace drover::driver {

std::string_view detect_device(const Environment& environment,
                               const std::filesystem::path& devices) {
  const auto visible = environment.find("CUDA_VISIBLE_DEVICES");
  if (visible != environment.end() && (visible->second.empty() || visible->second == "-1")) {
    return "cpu";
  }
  std::error_code error;
  for (std::filesystem::directory_iterator at(devices, error), end; !error && at != end;
       at.increment(error)) {
    const std::string name = at->path().filename();
    // torch calls AMD's GPUs "cuda" too.
    if (name == "kfd" || (name.starts_with("nvidia") && parse_number<unsigned>(name.substr(6)))) {
      return "cuda";
    }
  }
  return "cpu";
}

}  // namespace drover::driver
