#include "workload/dual.h"

#include <algorithm>
#include <array>

#include <boost/json/serialize.hpp>
#include <xxhash.h>

#include "api/dual_pods.h"
#include "workload/json_edit.h"
#include "workload/marks.h"
#include "workload/runtimes.h"

namespace drover::workload {
namespace {

constexpr std::string_view dual_container = "inference-server";
constexpr std::string_view nvidia_gpu = "nvidia.com/gpu";
constexpr std::int32_t requester_probe_port = 8080;

// They say where a replica goes, which the requester decides for both.
constexpr std::array placing_fields{"affinity", "nodeSelector", "schedulingGates",
                                    "topologySpreadConstraints"};
constexpr std::array shared_fields{"tolerations",   "imagePullSecrets", "priorityClassName",
                                   "schedulerName", "runtimeClassName", "securityContext"};

api::Resources resources_of(json::object& container) {
  return kube::decode<api::Resources>(object_in(container, "resources")).value_or(api::Resources());
}

json::value* find_program(json::array& command, std::string_view program) {
  auto* const found = std::ranges::find_if(command, [&](const json::value& each) {
    return names_program(kube::string_at(each, ""), program);
  });
  return found == command.end() ? nullptr : found;
}

// Any engine that we do not know is taken to have vLLM's routes.
Checked<> enable_sleep(json::object& runner, bool has_gpus) {
  json::array command = array_in(runner, "command");
  for (const char* engine : {"sglang", "text-generation-launcher", "ollama", "trtllm-serve"}) {
    if (find_program(command, engine) != nullptr)
      return object("InvalidAnnotation", "drover.dev/sleep: {} cannot sleep, only stop", engine);
  }
  const json::value flag = "--enable-sleep-mode";
  const bool has_flag =
      std::ranges::contains(command, flag) || std::ranges::contains(array_in(runner, "args"), flag);
  if (find_program(command, "llama-server") == nullptr) {
    put_entry(array_in(runner, "env"), variable("VLLM_SERVER_DEV_MODE", "1"));
    // On a CPU, the flag stops vLLM from starting.
    const bool is_vllm = command.empty() || find_program(command, "vllm") != nullptr;
    if (is_vllm && has_gpus && !has_flag) array_in(runner, "args").push_back(flag);
  } else if (const json::value* front = find_program(command, "llama"); front == nullptr) {
    command.insert(command.begin(), {drover_program, "launch", "--", drover_program, "llama", flag,
                                     "--no-adapters", "--"});
  } else if (!has_flag) {
    command.insert(front + 1, flag);
  }
  runner["command"] = std::move(command);
  return {};
}

// The port of its readiness probe is how `actuation` finds the engine.
void probe_on(json::object& runner, std::int32_t port) {
  json::object& probe = object_in(runner, "readinessProbe");
  for (const char* other : {"exec", "tcpSocket", "grpc"}) probe.erase(other);
  json::object& request = object_in(probe, "httpGet");
  request.emplace("path", "/health");
  request["port"] = port;
}

// A sleeper keeps its memory, and must keep neither GPUs nor CPUs from those that are awake.
void give_up_processors(json::object& container) {
  api::Resources resources = resources_of(container);
  const Quantity little = Quantity::parse("10m").value();
  const Quantity asked = resources.requests.contains("cpu") ? resources.requests["cpu"]
                         : resources.limits.contains("cpu") ? resources.limits["cpu"]
                                                            : Quantity();
  if (asked > little) resources.requests["cpu"] = little;
  resources.limits.erase(std::string(nvidia_gpu));
  resources.requests.erase(std::string(nvidia_gpu));
  container["resources"] = kube::encode(resources);
  for (json::value& each : array_in(container, "env")) {
    if (kube::string_at(each, "/valueFrom/resourceFieldRef/resource") == "requests.cpu" &&
        kube::string_at(each, "/valueFrom/resourceFieldRef/divisor").empty()) {
      each = variable(kube::string_at(each, "/name"),
                      std::to_string(std::max<std::int64_t>(asked.units(), 1)));
    }
  }
}

json::object requester_container(const api::Resources& engine, const json::object& runner,
                                 const Site& site) {
  api::Resources resources{.limits = {{"memory", Quantity::parse("256Mi").value()}},
                           .requests = {{"memory", Quantity::parse("16Mi").value()}}};
  for (const std::string name : {"cpu", "nvidia.com/gpu"}) {
    if (engine.limits.contains(name)) resources.limits[name] = engine.limits.at(name);
    if (engine.requests.contains(name)) resources.requests[name] = engine.requests.at(name);
  }
  const json::object token{
      {"name", api::dual::token_variable},
      {"valueFrom", {{"secretKeyRef", {{"name", api::dual::token_secret}, {"key", "token"}}}}}};
  json::object container{{"name", dual_container},
                         {"image", site.image},
                         // With a tag of `latest` or none, each wake would ask the registry.
                         {"imagePullPolicy", "IfNotPresent"},
                         {"command", json::array{"drover", "requester"}},
                         {"env", json::array{pod_ip_variable(), token}},
                         {"resources", kube::encode(resources)},
                         {"readinessProbe",
                          {{"httpGet", {{"path", "/ready"}, {"port", requester_probe_port}}},
                           {"periodSeconds", 1},
                           // A probe before the wake would cost an Event.
                           {"initialDelaySeconds", 1}}},
                         {"terminationMessagePolicy", "FallbackToLogsOnError"}};
  if (const json::value* context = runner.if_contains("securityContext"))
    container["securityContext"] = *context;
  return container;
}

void prefer_its_sleepers(json::object& spec, const std::string& engine) {
  json::object term{{"topologyKey", "kubernetes.io/hostname"}};
  object_in(term, "labelSelector")["matchLabels"] = {{api::dual::engine, engine},
                                                     {api::dual::sleeping, "true"}};
  array_in(object_in(object_in(spec, "affinity"), "podAffinity"),
           "preferredDuringSchedulingIgnoredDuringExecution")
      .push_back({{"weight", 100}, {"podAffinityTerm", std::move(term)}});
}

// Moves the labels by which requests, or machines, would find it into the annotation for those
// that it has only while it is awake.
json::object provider_metadata(json::object metadata, const api::InferenceService& service) {
  json::object awake;
  json::object& labels = object_in(metadata, "labels");
  for (const std::string_view key : {marks::serves, marks::model}) {
    awake[key] = labels[key];
    labels.erase(key);
  }
  object_in(metadata, "annotations")[api::dual::awake_labels] = json::serialize(awake);
  const kube::OwnerReference owner{api::InferenceService::resource.api_version(),
                                   std::string(api::InferenceService::resource.kind),
                                   service.metadata.name, service.metadata.uid, true};
  metadata["ownerReferences"] = json::array(1, kube::encode(owner));
  return metadata;
}

// It is read as a Go template first, and in JSON a brace is doubled only inside a string.
std::string patch_text(json::object provider) {
  object_in(object_in(provider, "metadata"), "labels")["$patch"] = "replace";
  object_in(provider, "spec")["$patch"] = "replace";
  std::string text;
  for (const char c : json::serialize(provider)) {
    if (c == '{' && text.ends_with('{')) {
      text += R"(\u007b)";
    } else {
      text += c;
    }
  }
  return text;
}

Checked<> check_devices(const api::Resources& resources) {
  for (const auto& [name, amount] : resources.limits) {
    if (name != nvidia_gpu && (name.starts_with("nvidia.com/") || is_accelerator(name))) {
      return object("InvalidAnnotation", "drover.dev/sleep: only {} can be handed on, not {}",
                    nvidia_gpu, name);
    }
  }
  return {};
}

void drop_empty_lists(json::object& parent) {
  for (const char* key : {"command", "args", "env", "initContainers"}) {
    if (array_in(parent, key).empty()) parent.erase(key);
  }
}

// Gives the requester's spec, and leaves the provider's.
Checked<json::object> split_spec(json::object& spec, std::int32_t port, const Site& site) {
  json::object* runner = find_entry(array_in(spec, "containers"), runner_name);
  ensure(runner != nullptr, "a checked template has a runner");
  const api::Resources resources = resources_of(*runner);
  const auto fine = check_devices(resources).and_then(
      [&] { return enable_sleep(*runner, resources.limits.contains(nvidia_gpu)); });
  if (!fine) return Objected(fine.error());
  json::object own{{"automountServiceAccountToken", false}, {"terminationGracePeriodSeconds", 5}};
  own["containers"] = json::array(1, requester_container(resources, *runner, site));

  (*runner)["name"] = dual_container;
  probe_on(*runner, port);
  give_up_processors(*runner);
  drop_empty_lists(*runner);
  for (json::value& each : array_in(spec, "initContainers")) {
    give_up_processors(each.as_object());
    drop_empty_lists(each.as_object());
  }
  drop_empty_lists(spec);
  for (const char* field : placing_fields) {
    if (spec.contains(field)) own[field] = spec[field];
    spec.erase(field);
  }
  for (const char* field : shared_fields) {
    if (spec.contains(field)) own[field] = spec[field];
  }
  array_in(spec, "tolerations").push_back({{"key", marks::reserved}, {"operator", "Exists"}});
  // What a cluster adds for a pod that asks for GPUs, which a provider does not.
  if (resources.limits.contains(nvidia_gpu)) {
    array_in(spec, "tolerations")
        .push_back({{"key", nvidia_gpu}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
  }
  return own;
}

}  // namespace

Checked<json::object> requester_for(json::object engine_pod, const api::InferenceService& service,
                                    const Wishes& wishes, const Site& site) {
  if (service.spec.workload_template.is_multi_host())
    return object("InvalidAnnotation", "drover.dev/sleep: a replica of several hosts cannot sleep");
  auto spec = split_spec(object_in(engine_pod, "spec"), serving_port(service), site);
  if (!spec) return Objected(spec.error());
  json::object metadata = object_in(engine_pod, "metadata");
  engine_pod["metadata"] = provider_metadata(metadata, service);
  const std::string whole = json::serialize(engine_pod);
  const std::string engine = fmt::format("{:016x}", XXH3_64bits(whole.data(), whole.size()));
  object_in(object_in(engine_pod, "metadata"), "labels")[api::dual::engine] = engine;

  json::object labels;
  for (const std::string_view key : {marks::model, marks::family, marks::service})
    labels[key] = object_in(metadata, "labels")[key];
  metadata["labels"] = std::move(labels);
  json::object& annotations = object_in(metadata, "annotations");
  annotations[api::dual::patch] = patch_text(std::move(engine_pod));
  annotations[api::dual::gpus_by_uuid] = "true";
  annotations[api::dual::engine] = engine;
  if (wishes.sleep_level == 2) annotations[api::dual::sleep_level] = "2";
  prefer_its_sleepers(*spec, engine);
  return json::object{{"metadata", std::move(metadata)}, {"spec", std::move(*spec)}};
}

}  // namespace drover::workload
