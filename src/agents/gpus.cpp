#include "agents/gpus.h"

#include <unistd.h>

#include <atomic>

#include "base/async.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "engine/lora_json.h"

namespace drover::agents {
namespace {

constexpr Duration nvidia_smi_timeout = 20s;

Result<Captured> run_nvidia_smi(const std::string& field) {
  Command command{.errors = STDERR_FILENO};
  command.argv = {"nvidia-smi", "--query-gpu=uuid," + field, "--format=csv,noheader,nounits"};
  const auto extend = [&](const char* name, std::string_view folder) {
    std::string& folders = command.environment[name];
    folders += fmt::format("{}{}", folders.empty() ? "" : ":", folder);
  };
  extend("PATH", "/usr/local/nvidia/bin");  // Where some device plugins mount the driver.
  extend("LD_LIBRARY_PATH", "/usr/local/nvidia/lib64");
  const Loop loop;
  return block_on(capture(std::move(command), nvidia_smi_timeout));
}

// With a sick driver even SIGKILL does not end it, so one runs at a time, on a thread of its own.
Task<Result<Captured>> run_nvidia_smi_in_turn(std::string field) {
  static std::atomic<bool> running = false;
  while (running.exchange(true)) co_await sleep_for(5ms);
  auto work = [field] {
    auto ran = run_nvidia_smi(field);
    running = false;
    return ran;
  };
  co_return co_await in_thread(std::move(work));
}

Task<Result<GpuReadings>> ask_nvidia_smi(std::string field) {
  const auto ran = co_await with_timeout(nvidia_smi_timeout, run_nvidia_smi_in_turn(field));
  if (!ran) co_return wrap(ran.error(), "nvidia-smi");
  const std::string output = valid_utf8(ran->output);
  if (ran->status.code != 0) {
    co_return fail("nvidia-smi ended with status {}: {}", ran->status.code,
                   truncate(trim(output), 300));
  }
  co_return parse_gpu_readings(output, field);
}

// GPU-3 has the index 3, and any other name its place in the list.
std::vector<Gpu> simulated_gpus() {
  const std::string list = valid_utf8(environment_variable(simulated_gpus_variable).value_or(""));
  std::vector<Gpu> gpus;
  for (const std::string_view id : split(list, ',')) {
    const auto index = parse_number<std::uint64_t>(id.substr(id.find('-') + 1));
    gpus.emplace_back(std::string(id), index.value_or(gpus.size()));
  }
  return gpus;
}

Result<GpuMemory> simulated_memory(const std::vector<Gpu>& gpus) {
  boost::json::value stated = boost::json::object();
  if (const auto path = environment_variable("DROVER_SIMULATED_GPU_MEMORY")) {
    const auto text = read_file(*path, 1U << 20U);
    if (!text && text.error().cause != Cause::not_found) return Failure(text.error());
    if (text) stated = engine::json_or_null(*text);
    if (!stated.is_object()) return fail("{} does not hold a JSON object", *path);
  }
  GpuMemory used;
  for (const Gpu& gpu : gpus) {
    used[gpu.uuid] = engine::count_of<std::uint64_t>(engine::field_of(stated, gpu.uuid));
  }
  return used;
}

}  // namespace

Result<GpuReadings> parse_gpu_readings(std::string_view csv, std::string_view field) {
  GpuReadings readings;
  for (const std::string_view line : split(csv, '\n')) {
    const auto parts = cut(line, ",");
    const auto number = parts ? parse_number<std::uint64_t>(trim(parts->second)) : std::nullopt;
    if (!number) return fail("nvidia-smi gave no {} in {:?}", field, truncate(line, 300));
    readings.emplace_back(trim(parts->first), *number);
  }
  return readings;
}

Task<Result<std::vector<Gpu>>> visible_gpus() {
  std::vector<Gpu> gpus = simulated_gpus();
  if (!gpus.empty()) co_return gpus;
  const auto readings = co_await ask_nvidia_smi("index");
  if (!readings) co_return Failure(readings.error());
  if (readings->empty()) co_return fail("nvidia-smi lists no GPU");
  for (const auto& [uuid, index] : *readings) gpus.emplace_back(uuid, index);
  co_return gpus;
}

Task<Result<GpuMemory>> used_gpu_memory() {
  if (const auto gpus = simulated_gpus(); !gpus.empty()) co_return simulated_memory(gpus);
  const auto readings = co_await ask_nvidia_smi("memory.used");
  if (!readings) co_return Failure(readings.error());
  co_return GpuMemory(readings->begin(), readings->end());
}

}  // namespace drover::agents
