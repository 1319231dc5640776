#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/task.h"

// The GPUs that this container sees: the pretend ones in DROVER_SIMULATED_GPUS, or else those that
// nvidia-smi lists.
namespace drover::agents {

inline constexpr const char* simulated_gpus_variable = "DROVER_SIMULATED_GPUS";

struct Gpu {
  std::string uuid;
  std::uint64_t index = 0;  // As CUDA_VISIBLE_DEVICES counts.
};

// One number for each GPU, by UUID, in the order of nvidia-smi's lines. `field` is for the error.
using GpuReadings = std::vector<std::pair<std::string, std::uint64_t>>;
Result<GpuReadings> parse_gpu_readings(std::string_view csv, std::string_view field);

// Never an empty list. The cause is `not_found` if there is no nvidia-smi to run.
Task<Result<std::vector<Gpu>>> visible_gpus();

// MiB in use, by UUID. For pretend GPUs it is 0, or what the JSON object in the file
// DROVER_SIMULATED_GPU_MEMORY says.
using GpuMemory = std::map<std::string, std::uint64_t>;
Task<Result<GpuMemory>> used_gpu_memory();

}  // namespace drover::agents
