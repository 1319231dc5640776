#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>

#include "api/standby.h"
#include "base/text.h"
#include "workload/dual.h"
#include "workload/json_edit.h"
#include "workload/marks.h"
#include "workload/render.h"
#include "workload/runtimes.h"
#include "workload/source.h"
#include "workload/validation.h"
#include "workload/wishes.h"

namespace drover::workload {
namespace {

constexpr std::string_view adapters_dir = "/adapters";
constexpr std::int32_t sidecar_port = 8081;

struct Engine {
  const api::BackendRuntime* runtime;
  const api::Preset* preset;
};

Checked<Engine> engine_for(const api::PlaygroundSpec& spec, const api::BackendRuntime* runtime) {
  const api::RuntimeConfig& config = spec.backend_runtime_config;
  if (runtime == nullptr) runtime = built_in_runtime(config.backend_name);
  if (runtime == nullptr) {
    const auto name_of = [](const api::BackendRuntime& each) { return each.metadata.name; };
    return object("RuntimeNotFound", "there is no BackendRuntime {:?}; built in are {}",
                  config.backend_name,
                  fmt::join(built_in_runtimes() | std::views::transform(name_of), ", "));
  }
  if (const auto fine = check(*runtime); !fine) {
    return object("InvalidRuntime", "the BackendRuntime {}: {}", config.backend_name,
                  fine.error().message);
  }
  const bool has_draft = !spec.claims().named("draft").empty();
  std::string name = config.config_name;
  if (name.empty()) name = has_draft ? "speculative-decoding" : "default";
  const std::vector<api::Preset>& presets = runtime->spec.recommended_configs;
  const auto preset = std::ranges::find(presets, name, &api::Preset::name);
  if (preset == presets.end()) {
    return object("PresetNotFound", "the runtime {} has no preset {:?}; it has [{}]",
                  config.backend_name, name,
                  fmt::join(presets | std::views::transform(&api::Preset::name), ", "));
  }
  return Engine{runtime, &*preset};
}

kube::Labels placeholders_for(const Models& models, const Wishes& wishes) {
  const auto path_of = [&](const Source& source) {
    return wishes.skips_loader ? source.address : source.loaded;
  };
  const Source main = Source::of(*models.front()).value();
  std::string name = wishes.served_name;
  if (name.empty()) name = main.kind == Source::Kind::ollama ? main.path : models[0]->metadata.name;
  return {{"ModelPath", path_of(main)},
          {"ModelName", name},
          {"DraftModelPath", models.size() > 1 ? path_of(Source::of(*models[1]).value()) : ""}};
}

// Other braces, as in an argument that is JSON or a chat template, stay as they are.
Checked<std::string> fill_in(std::string_view rest, const kube::Labels& placeholders) {
  std::string filled;
  while (const auto opened = cut(rest, "{{")) {
    const auto closed = cut(opened->second, "}}");
    filled += opened->first;
    if (!closed || !trim(closed->first).starts_with('.')) {
      filled += '{';
      rest.remove_prefix(opened->first.size() + 1);
      continue;
    }
    const std::string_view name = trim(closed->first).substr(1);
    const auto known = placeholders.find(name);
    if (known == placeholders.end()) {
      return object("InvalidRuntime",
                    "the preset uses .{}, which is not ModelPath, ModelName or DraftModelPath",
                    name);
    }
    if (known->second.empty())
      return object("InvalidSpec", "the preset uses .{}, and no draft model is claimed", name);
    filled += literal(known->second);
    rest = closed->second;
  }
  return filled.append(rest);
}

api::Resources merged_resources(api::Resources merged, const std::optional<api::Resources>& own) {
  if (!own) return merged;
  for (const auto& [name, amount] : own->limits) merged.limits[name] = amount;
  for (const auto& [name, amount] : own->requests) merged.requests[name] = amount;
  for (const auto& [name, request] : merged.requests) {
    if (name == "ephemeral-storage" && !merged.limits.contains(name)) continue;
    Quantity& limit = merged.limits[name];
    limit = std::max(limit, request);
  }
  return merged;
}

Checked<json::object> runner_for(const api::RuntimeConfig& config, const Engine& engine,
                                 const kube::Labels& placeholders, const LoraSwitch& lora) {
  const api::BackendRuntimeSpec& runtime = engine.runtime->spec;
  json::array args;
  for (const std::string& arg : engine.preset->args) {
    const auto filled = fill_in(arg, placeholders);
    if (!filled) return Objected(filled.error());
    args.emplace_back(*filled);
  }
  for (const auto* more : {&lora.args, &config.args})
    args.insert(args.end(), more->begin(), more->end());
  json::array command(lora.command_prefix.begin(), lora.command_prefix.end());
  command.insert(command.end(), runtime.command.begin(), runtime.command.end());
  json::array env;
  for (const auto* more : {&runtime.envs, &lora.envs, &config.envs}) {
    for (const json::object& each : *more) put_entry(env, each);
  }

  json::object runner{
      {"name", runner_name},
      {"image", runtime.image + ':' + (config.version.empty() ? runtime.version : config.version)},
      {"ports", json::array{json::object{
                    {"name", "http"}, {"containerPort", engine_port}, {"protocol", "TCP"}}}},
      {"resources", kube::encode(merged_resources(engine.preset->resources, config.resources))},
      {"terminationMessagePolicy", "FallbackToLogsOnError"}};
  if (!command.empty()) runner["command"] = std::move(command);
  if (!args.empty()) runner["args"] = std::move(args);
  if (!env.empty()) runner["env"] = std::move(env);
  if (runtime.lifecycle) runner["lifecycle"] = *runtime.lifecycle;
  if (runtime.liveness_probe) runner["livenessProbe"] = *runtime.liveness_probe;
  if (runtime.readiness_probe) runner["readinessProbe"] = *runtime.readiness_probe;
  if (runtime.startup_probe) runner["startupProbe"] = *runtime.startup_probe;
  return runner;
}

// vLLM sleeps by copying its weights into the pod's memory, and a preset cannot know their size.
void leave_room_for_weights(json::object& runner, const api::RuntimeConfig& config) {
  const api::Resources own = config.resources.value_or(api::Resources());
  if (config.backend_name == "vllm" && !own.limits.contains("memory") &&
      !own.requests.contains("memory")) {
    object_in(object_in(runner, "resources"), "limits").erase("memory");
  }
}

// Its image is the site's. It has requests, without which an autoscaler cannot tell utilization.
json::object sidecar_for(const api::RuntimeConfig& config) {
  json::array env{json::value(pod_ip_variable())};
  for (const json::object& each : config.envs) offer_entry(env, each);
  const auto address = [](std::int32_t port) { return fmt::format("[$(POD_IP)]:{}", port); };
  return {{"name", sidecar_name},
          {"command", json::array{"drover", "sidecar", "--listen", address(sidecar_port),
                                  "--engine", address(engine_port), "--dir", adapters_dir}},
          {"env", std::move(env)},
          {"resources",
           {{"requests", {{"cpu", "10m"}, {"memory", "32Mi"}}},
            {"limits", {{"cpu", "1"}, {"memory", "512Mi"}}}}},
          {"readinessProbe",
           {{"httpGet", {{"path", "/healthz"}, {"port", sidecar_port}}}, {"periodSeconds", 2}}},
          {"volumeMounts", json::array{json::value(mount("adapters", adapters_dir, false))}}};
}

json::object pod_for(const api::RuntimeConfig& config, const api::Preset& preset,
                     json::object runner, const LoraSwitch* lora) {
  json::object pod;
  json::array volumes;
  if (const auto size =
          config.shared_memory_size.or_else([&] { return preset.shared_memory_size; })) {
    volumes.push_back(
        {{"name", "dshm"}, {"emptyDir", {{"medium", "Memory"}, {"sizeLimit", size->text()}}}});
    array_in(runner, "volumeMounts").push_back(mount("dshm", "/dev/shm", false));
  }
  if (lora != nullptr) {
    volumes.push_back(empty_dir("adapters"));
    array_in(runner, "volumeMounts").push_back(mount("adapters", adapters_dir, true));
    kube::ObjectMeta metadata{.annotations = lora->pod_annotations};
    metadata.annotations[marks::sidecar_port] = std::to_string(sidecar_port);
    metadata.labels = {{std::string(marks::lora), "true"},
                       {std::string(marks::engine_port), std::to_string(engine_port)}};
    pod["metadata"] = kube::encode(metadata);
  }
  json::object& spec = object_in(pod, "spec");
  array_in(spec, "containers").push_back(std::move(runner));
  if (lora != nullptr) array_in(spec, "containers").push_back(sidecar_for(config));
  if (!volumes.empty()) spec["volumes"] = std::move(volumes);
  return pod;
}

}  // namespace

Checked<api::InferenceService> service_for(const api::Playground& playground, const Models& models,
                                           const api::BackendRuntime* runtime) {
  const api::PlaygroundSpec& spec = playground.spec;
  const auto wishes =
      check(playground).and_then([&] { return Wishes::read(playground.metadata.annotations); });
  if (!wishes) return Objected(wishes.error());
  const auto engine = engine_for(spec, runtime);
  if (!engine) return Objected(engine.error());
  const bool wants_lora = wishes->lora.value_or(false);
  const LoraSwitch* lora = wants_lora ? lora_switch_for(*engine->runtime) : nullptr;
  if (wants_lora && lora == nullptr) {
    return object("InvalidAnnotation",
                  "drover.dev/lora: the runtime {} is not vLLM, SGLang or llama.cpp",
                  engine->runtime->metadata.name);
  }
  const api::RuntimeConfig& config = spec.backend_runtime_config;
  const kube::Labels placeholders = placeholders_for(models, *wishes);
  auto runner = runner_for(config, *engine, placeholders, lora != nullptr ? *lora : LoraSwitch());
  if (!runner) return Objected(runner.error());
  if (runtime == nullptr && wishes->sleeps.value_or(false) && wishes->sleep_level == 1)
    leave_room_for_weights(*runner, config);

  api::InferenceService service{
      .metadata = {.name = playground.metadata.name,
                   .ns = playground.metadata.ns,
                   .labels = {{std::string(marks::model), models.front()->metadata.name}},
                   .annotations = annotations_to_pass_on(playground.metadata.annotations)},
      .spec = {.model_claims = spec.claims(), .replicas = spec.replicas}};
  if (scales_to_zero(playground))
    service.metadata.annotations.emplace(api::standby::model_key, placeholders.at("ModelName"));
  json::object& pod = service.spec.workload_template.worker_template;
  pod = pod_for(config, *engine->preset, std::move(*runner), lora);
  object_in(pod, "spec")["terminationGracePeriodSeconds"] = 130;
  service.spec.rollout_strategy.rolling_update_configuration = {.max_unavailable = 0,
                                                                .max_surge = 1};
  return service;
}

std::optional<api::HpaTrigger> trigger_for(const api::Playground& playground,
                                           const api::BackendRuntime* runtime) {
  const auto& elastic = playground.spec.elastic_config;
  if (!elastic) return std::nullopt;
  if (elastic->scale_trigger) return elastic->scale_trigger->hpa;
  const auto engine = engine_for(playground.spec, runtime);
  if (!engine || !engine->preset->scale_trigger) return std::nullopt;
  return engine->preset->scale_trigger->hpa;
}

}  // namespace drover::workload
