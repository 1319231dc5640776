#include "actuation/pods/launcher.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "actuation/pods/digest.h"
#include "actuation/pods/marks.h"
#include "actuation/pods/shape.h"
#include "actuation/pods/spec_edit.h"
#include "kube/selector.h"
#include "workload/json_edit.h"

namespace drover::actuation {
namespace {

namespace json = boost::json;
using workload::array_in;
using workload::object_in;

// Stably, by these fields of its entries in turn.
void sort_entries(json::object& parent, std::string_view list,
                  std::initializer_list<std::string_view> fields) {
  json::value* entries = parent.if_contains(list);
  if (entries == nullptr) return;
  std::ranges::stable_sort(entries->as_array(), {}, [&](const json::value& entry) {
    std::vector<std::string> order;
    for (const std::string_view field : fields) {
      const json::value* value = entry.as_object().if_contains(field);
      if (value != nullptr && value->is_int64()) {
        order.push_back(fmt::format("{:020}", value->get_int64()));
      } else {
        order.emplace_back(value == nullptr ? "" : kube::string_at(*value, ""));
      }
    }
    return order;
  });
}

// So that the order of a list whose order means nothing does not change the hash.
void sort_unordered_lists(json::object& spec) {
  sort_entries(spec, "volumes", {"name"});
  sort_entries(spec, "imagePullSecrets", {"name"});
  sort_entries(spec, "tolerations", {"key", "operator", "value", "effect"});
  for (const std::string_view key : {"initContainers", "containers"}) {
    json::value* containers = spec.if_contains(key);
    if (containers == nullptr || !containers->is_array()) continue;
    for (json::value& each : containers->get_array()) {
      sort_entries(each.as_object(), "volumeMounts", {"name", "mountPath"});
      sort_entries(each.as_object(), "ports", {"name", "containerPort", "protocol"});
      sort_entries(each.as_object(), "envFrom", {"prefix"});
    }
  }
}

Result<json::object> hashed_pod(const api::LauncherConfig& config) {
  const api::LauncherTemplate& given = config.spec.pod_template;
  kube::ObjectMeta metadata{
      .generate_name = fmt::format("launcher-{}-", config.metadata.name.substr(0, 240)),
      .ns = config.metadata.ns,
      .labels = given.metadata.labels,
      .annotations = given.metadata.annotations,
      .owner_references = {{api::LauncherConfig::resource.api_version(), "LauncherConfig",
                            config.metadata.name, config.metadata.uid, false, false}}};
  metadata.labels[label::component] = "launcher";
  metadata.labels[label::launcher_config] = kube::label_value_for(config.metadata.name);
  metadata.labels[label::sleeping] = "true";
  auto shaped = shape_pod(json::object{{"metadata", kube::encode(metadata)}, {"spec", given.spec}});
  if (!shaped) return Failure(shaped.error());
  if (!shaped->unknown.empty()) return fail("unknown field {}", shaped->unknown.begin()->second);
  json::object& spec = object_in(shaped->pod, "spec");
  if (spec.contains("nodeName")) return fail("spec.nodeName must be left out");
  for (const std::string_view key :
       {annotation::requester, annotation::server_patch, annotation::server_config})
    if (metadata.annotations.contains(key)) return fail("a launcher cannot start with {}", key);
  drop_individual_parts(spec);
  sort_unordered_lists(spec);
  return std::move(shaped->pod);
}

json::object launcher_probe(std::string_view path, int delay, int period, int timeout) {
  return {{"httpGet", {{"path", path}, {"port", launcher_port}, {"scheme", "HTTP"}}},
          {"initialDelaySeconds", delay},
          {"timeoutSeconds", timeout},
          {"periodSeconds", period},
          {"successThreshold", 1},
          {"failureThreshold", 3}};
}

std::vector<std::string> command_words(const json::object& container) {
  std::vector<std::string> words;
  if (!container.contains("command")) words.emplace_back("drover");  // Our image's entry point.
  for (const std::string_view key : {"command", "args"}) {
    if (const json::value* list = container.if_contains(key))
      for (const json::value& word : list->as_array()) words.emplace_back(word.as_string());
  }
  return words;
}

void fit_for_drover(json::object& container, std::span<const std::string> words) {
  json::array& env = array_in(container, "env");
  workload::offer_entry(env, workload::pod_ip_variable());
  const auto settles_token = [](std::string_view word) {
    return word == "--no-token" || word.starts_with("--token-file");
  };
  if (std::ranges::any_of(words, settles_token)) return;
  const json::object secret{{"name", token_secret}, {"key", token_key}};
  workload::offer_entry(
      env, {{"name", token_variable}, {"valueFrom", json::object{{"secretKeyRef", secret}}}});
}

// Upstream's controller hears of a crashed instance only from this sidecar of upstream's image.
json::object notifier_beside(const json::object& launcher) {
  const auto from_field = [](std::string_view name, std::string_view path) {
    return json::object{{"name", name}, {"valueFrom", {{"fieldRef", {{"fieldPath", path}}}}}};
  };
  json::object sidecar{
      {"name", "state-change-reflector"},
      {"command", json::array{"python3", "/app/launcher_pod_notifier.py"}},
      {"env", json::array{workload::variable("LAUNCHER_BASE_URL",
                                             fmt::format("http://127.0.0.1:{}", launcher_port)),
                          from_field("POD_NAME", "metadata.name"),
                          from_field("NAMESPACE", "metadata.namespace")}},
      {"resources",
       {{"limits", {{"cpu", "100m"}, {"memory", "128Mi"}}},
        {"requests", {{"cpu", "10m"}, {"memory", "64Mi"}}}}}};
  for (const std::string_view key : {"image", "imagePullPolicy"})
    if (const json::value* value = launcher.if_contains(key)) sidecar[key] = *value;
  return sidecar;
}

Result<> make_launcher(json::object& spec) {
  const auto found = find_main_container(spec);
  if (!found) return Failure(found.error());
  json::object& container = **found;
  const std::vector<std::string> words = command_words(container);
  const bool is_ours =
      words.size() > 1 && ("/" + words[0]).ends_with("/drover") && words[1] == "launcher";
  if (!is_ours) set_variable(container, "PYTHONPATH", "/app");
  set_variable(container, "NVIDIA_VISIBLE_DEVICES", "all");
  set_variable(container, "NVIDIA_DRIVER_CAPABILITIES", "compute,utility");
  set_variable(container, "VLLM_SERVER_DEV_MODE", "1");
  container["livenessProbe"] = launcher_probe("/health", 10, 20, 1);
  container["readinessProbe"] = launcher_probe("/v2/vllm/instances", 2, 5, 2);
  for (const std::string_view key : {"limits", "requests"}) {
    if (json::value* amounts = object_in(container, "resources").if_contains(key))
      amounts->as_object()[gpu_resource] = "0";
  }
  if (json::value* overhead = spec.if_contains("overhead"))
    overhead->as_object().erase(gpu_resource);
  if (is_ours) {
    fit_for_drover(container, words);
  } else {
    workload::put_entry(array_in(spec, "containers"), notifier_beside(container));
  }
  return {};
}

}  // namespace

Result<LauncherRecipe> LauncherRecipe::of(const api::LauncherConfig& config) {
  auto pod = hashed_pod(config);
  if (!pod) return wrap(pod.error(), "podTemplate");
  LauncherRecipe recipe;
  recipe.template_hash_ = digest_of(go_json(*pod, KeyOrder::as_given));
  json::object& spec = object_in(*pod, "spec");
  if (const auto done = make_launcher(spec); !done) return wrap(done.error(), "podTemplate");
  auto scheduling = kube::decode<api::SchedulingSpec>(spec);
  if (!scheduling) return wrap(scheduling.error(), "podTemplate: spec");
  recipe.scheduling_ = std::move(*scheduling);
  recipe.pod_ = std::move(*pod);
  return recipe;
}

std::string LauncherRecipe::node_hash(std::string_view node) const {
  return digest_of(fmt::format("{};node={}", template_hash_, node));
}

json::object LauncherRecipe::pod_for(std::string_view node, std::string_view hostname,
                                     std::span<const api::Toleration> tolerations) const {
  json::object pod = pod_;
  json::object& metadata = object_in(pod, "metadata");
  object_in(metadata, "labels")[label::node_name] = kube::label_value_for(node);
  object_in(metadata, "labels")[label::may_sleep] = "true";
  object_in(metadata, "annotations")[annotation::template_hash] = template_hash_;
  object_in(metadata, "annotations")[annotation::node_hash] = node_hash(node);
  json::object& spec = object_in(pod, "spec");
  pin_to_node(spec, node, hostname);
  for (const api::Toleration& toleration : tolerations) {
    if (!std::ranges::contains(scheduling_.tolerations, toleration))
      array_in(spec, "tolerations").push_back(kube::encode(toleration));
  }
  return pod;
}

}  // namespace drover::actuation
