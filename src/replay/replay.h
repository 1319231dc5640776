#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "replay/player.h"
#include "replay/target.h"
#include "replay/trace.h"

namespace drover::replay {

struct Options {
  std::filesystem::path trace;
  std::size_t block_tokens = mooncake_block_tokens;
  std::size_t limit = std::numeric_limits<std::size_t>::max();
  double prompt_scale = 1;
  double output_scale = 1;
  std::size_t max_output_tokens = max_request_tokens;
  double speed = 1;
  std::optional<double> prompt_rate;  // Sets the speed.

  std::vector<std::string> urls;
  TargetOptions target;
  PlayOptions play;  // With no model, the first that the first URL lists.

  std::optional<std::size_t> pooled_tokens;
  std::filesystem::path plot;
  bool json = false;
};

// Plays the trace and prints the report, also after a signal. Fails unless all were answered.
Result<> run(const Options& options);

}  // namespace drover::replay
