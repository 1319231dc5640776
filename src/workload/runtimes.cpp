#include "workload/runtimes.h"

#include <algorithm>
#include <array>

#include "workload/marks.h"
#include "workload/render.h"

namespace drover::workload {
namespace {

using Words = std::vector<std::string>;

constexpr const char* model_path = "{{ .ModelPath }}";
constexpr const char* model_name = "{{ .ModelName }}";
constexpr const char* draft_path = "{{ .DraftModelPath }}";

Words followed_by(Words first, const Words& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

// `drover launch` makes one command right both in the engine's image and outside it.
Words launched(const Words& command) {
  return followed_by({std::string(drover_program), "launch", "--"}, command);
}

Words listening(Words args, const char* host_flag = "--host") {
  return followed_by(std::move(args),
                     {host_flag, "$(POD_IP)", "--port", std::to_string(engine_port)});
}

boost::json::object plain_variable(std::string_view name, std::string_view value) {
  return {{"name", name}, {"value", value}};
}

// A flavor's `params` replace these.
std::vector<boost::json::object> parallelism() {
  return {plain_variable("TP", "$(DROVER_GPUS)"), plain_variable("PP", "1")};
}

Quantity gibibytes(int count) { return Quantity::parse(fmt::format("{}Gi", count)).value(); }

api::ResourceList cores_and_memory(int cores, int memory) {
  return {{"cpu", Quantity(cores)}, {"memory", gibibytes(memory)}};
}

api::Preset default_preset(Words args, int cores, int memory) {
  api::Preset preset{.name = "default", .args = std::move(args)};
  preset.resources.requests = preset.resources.limits = cores_and_memory(cores, memory);
  return preset;
}

// Engines that span GPUs talk through /dev/shm, of which a container has only 64 MiB.
api::Preset gpu_preset(Words args, int memory = 8) {
  api::Preset preset = default_preset(std::move(args), 4, memory);
  preset.shared_memory_size = gibibytes(2);
  return preset;
}

api::Preset with_draft(api::Preset preset, const Words& args) {
  preset.name = "speculative-decoding";
  preset.args = followed_by(std::move(preset.args), args);
  return preset;
}

// Kubernetes' default timeout, of one second, would have busy engines killed.
boost::json::object http_probe(std::string_view path, int period, int failures) {
  return {{"httpGet", {{"path", path}, {"port", engine_port}}},
          {"periodSeconds", period},
          {"timeoutSeconds", 10},
          {"failureThreshold", failures}};
}

api::BackendRuntime probed(std::string name, api::BackendRuntimeSpec spec,
                           std::string_view health = "/health", std::string_view ready = {}) {
  spec.startup_probe = http_probe(health, 10, 180);  // A large model takes many minutes to load.
  spec.liveness_probe = http_probe(health, 10, 3);
  spec.readiness_probe = http_probe(ready.empty() ? health : ready, 5, 3);
  return {.metadata = {.name = std::move(name)}, .spec = std::move(spec)};
}

api::BackendRuntime vllm_runtime() {
  const api::Preset plain = gpu_preset(
      listening({"--model", model_path, "--served-model-name", model_name, "--tensor-parallel-size",
                 "$(TP)", "--pipeline-parallel-size", "$(PP)"}));
  // Dotted keys, since a path may hold what would break a JSON text.
  api::Preset speculative = with_draft(plain, {"--speculative-config.model", draft_path,
                                               "--speculative-config.num_speculative_tokens", "5"});
  speculative.resources.limits = cores_and_memory(8, 16);
  return probed("vllm",
                {.image = "vllm/vllm-openai",
                 .version = "v0.32.0",
                 .command = launched({"python3", "-m", "vllm.entrypoints.openai.api_server"}),
                 .envs = parallelism(),
                 .recommended_configs = {plain, speculative}});
}

api::BackendRuntime sglang_runtime() {
  const api::Preset plain =
      gpu_preset(listening({"--model-path", model_path, "--served-model-name", model_name,
                            "--tp-size", "$(TP)", "--pp-size", "$(PP)", "--enable-metrics"}));
  return probed("sglang",
                {.image = "lmsysorg/sglang",
                 .version = "v0.5.18-cu130",
                 .command = launched({"python3", "-m", "sglang.launch_server"}),
                 .envs = parallelism(),
                 .recommended_configs = {plain}},
                "/health", "/health_generate");
}

api::BackendRuntime llamacpp_runtime() {
  const api::Preset plain =
      default_preset(listening({"--model", model_path, "--alias", model_name, "--metrics"}), 2, 4);
  const api::Preset speculative =
      with_draft(plain, {"--model-draft", draft_path, "--spec-type", "draft-simple",
                         "--spec-draft-n-max", "16", "--spec-draft-n-min", "5"});
  // Left alone, it takes a thread for each of the node's cores, the model's whole context, and
  // 8 GiB for old prompts, whatever the container's limits.
  const boost::json::object threads{
      {"name", "LLAMA_ARG_THREADS"},
      {"valueFrom", {{"resourceFieldRef", {{"resource", "requests.cpu"}}}}}};
  return probed("llamacpp", {.image = "ghcr.io/ggml-org/llama.cpp",
                             .version = "server-b9282",
                             .command = launched({"llama-server"}),
                             .envs = {threads, plain_variable("LLAMA_ARG_CTX_SIZE", "8192"),
                                      plain_variable("LLAMA_ARG_CACHE_RAM", "0")},
                             .recommended_configs = {plain, speculative}});
}

api::BackendRuntime tgi_runtime() {
  const api::Preset plain = gpu_preset(listening(
      {"--model-id", model_path, "--served-model-name", model_name, "--num-shard", "$(TP)"},
      "--hostname"));
  return probed("tgi", {.image = "ghcr.io/huggingface/text-generation-inference",
                        .version = "3.3.6",
                        .command = launched({"text-generation-launcher"}),
                        .envs = parallelism(),
                        .recommended_configs = {plain}});
}

api::BackendRuntime ollama_runtime() {
  const api::Preset plain =
      default_preset(listening({"--model", model_path, "--served-model-name", model_name}), 2, 4);
  return probed("ollama",
                {.image = "ollama/ollama",
                 .version = "0.24.0",
                 .command = launched({"ollama", "serve"}),
                 .envs = {plain_variable("OLLAMA_KEEP_ALIVE", "-1")},
                 .recommended_configs = {plain}},
                "/");
}

api::BackendRuntime tensorrt_runtime() {
  const api::Preset plain = gpu_preset(listening({model_path, "--served_model_name", model_name,
                                                  "--tp_size", "$(TP)", "--pp_size", "$(PP)"}),
                                       16);
  return probed("tensorrt-llm", {.image = "nvcr.io/nvidia/tensorrt-llm/release",
                                 .version = "1.3.0rc22",
                                 .command = launched({"trtllm-serve"}),
                                 .envs = parallelism(),
                                 .recommended_configs = {plain}});
}

bool runs_program(const api::BackendRuntime& runtime, std::string_view program) {
  return std::ranges::any_of(runtime.spec.command,
                             [&](std::string_view word) { return names_program(word, program); });
}

}  // namespace

bool names_program(std::string_view word, std::string_view program) {
  const std::string_view file = word.substr(word.rfind('/') + 1);
  return file.substr(0, file.find('.')) == program;
}

std::span<const api::BackendRuntime> built_in_runtimes() {
  static const std::array all{vllm_runtime(), sglang_runtime(), llamacpp_runtime(),
                              tgi_runtime(),  ollama_runtime(), tensorrt_runtime()};
  return all;
}

const api::BackendRuntime* built_in_runtime(std::string_view name) {
  for (const api::BackendRuntime& runtime : built_in_runtimes()) {
    if (runtime.metadata.name == name) return &runtime;
  }
  return nullptr;
}

const LoraSwitch* lora_switch_for(const api::BackendRuntime& runtime) {
  static const LoraSwitch vllm{
      .args = {"--enable-lora", "--max-lora-rank", "64", "--max-loras", "4", "--max-cpu-loras",
               "32"},
      .envs = {plain_variable("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "True")}};
  static const LoraSwitch sglang{.args = {"--enable-lora", "--max-lora-rank", "64",
                                          "--lora-target-modules", "all", "--max-loaded-loras",
                                          "32"}};
  static const LoraSwitch llama{.command_prefix = launched({std::string(drover_program), "llama",
                                                            "--max-lora-rank", "64", "--"}),
                                .pod_annotations = {{std::string(marks::adapter_slots), "256"}}};
  static const LoraSwitch llama_as_it_is{.pod_annotations = llama.pod_annotations};

  if (runs_program(runtime, "llama-server")) {
    return runs_program(runtime, "llama") ? &llama_as_it_is : &llama;
  }
  const std::string& name = runtime.metadata.name;
  if (name == "vllm" || runs_program(runtime, "vllm")) return &vllm;
  if (name == "sglang" || runs_program(runtime, "sglang")) return &sglang;
  // The prefix would take the place of an image's entry point.
  return name == "llamacpp" && !runtime.spec.command.empty() ? &llama : nullptr;
}

}  // namespace drover::workload
