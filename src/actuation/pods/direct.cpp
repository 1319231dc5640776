#include "actuation/pods/direct.h"

#include <string_view>
#include <utility>

#include <fmt/ranges.h>

#include "actuation/pods/digest.h"
#include "actuation/pods/go_template.h"
#include "actuation/pods/marks.h"
#include "actuation/pods/merge.h"
#include "actuation/pods/shape.h"
#include "actuation/pods/spec_edit.h"
#include "base/yaml.h"
#include "kube/selector.h"
#include "workload/json_edit.h"

namespace drover::actuation {
namespace {

namespace json = boost::json;
using workload::array_in;
using workload::object_in;

Result<json::object> read_patch(const kube::ObjectMeta& requester, const Seat& seat) {
  const auto text = expand_template(kube::value_of(requester.annotations, annotation::server_patch),
                                    {{"NodeName", seat.node}, {"LocalVolume", ""}});
  if (!text) return wrap(text.error(), "bad template");
  auto patch = yaml::parse(*text);
  if (!patch) return wrap(patch.error(), "bad YAML");
  if (patch->is_null()) return json::object();
  if (!patch->is_object()) return fail("expected a map with `metadata` or `spec`");
  return std::move(patch->get_object());
}

Result<ShapedPod> patch_base(const json::value& requester, kube::ObjectMeta metadata) {
  metadata.labels.erase(label::dual);  // So that binding leaves the hash as it was.
  json::object pod;
  pod["metadata"] = kube::encode(kube::ObjectMeta{.ns = metadata.ns, .labels = metadata.labels});
  if (const auto* spec = requester.as_object().if_contains("spec")) pod["spec"] = *spec;
  auto base = shape_pod(pod);
  if (base) drop_individual_parts(object_in(base->pod, "spec"));
  return base;
}

// The requester's own fields are exempt: a newer API server may have added them.
Result<json::object> checked_result(const json::object& merged, const ShapedPod& base,
                                    const std::string& ns, const Seat& seat) {
  auto shaped = shape_pod(merged);
  if (!shaped) return Failure(shaped.error());
  for (const auto& [field, path] : shaped->unknown)
    if (!base.unknown.contains(field)) return fail("unknown field {}", path);
  const json::value pod = std::move(shaped->pod);
  const auto differs = [&](std::string_view pointer, std::string_view own) {
    return !kube::string_at(pod, pointer).empty() && kube::string_at(pod, pointer) != own;
  };
  if (differs("/metadata/namespace", ns) || differs("/spec/nodeName", seat.node))
    return fail("a provider must stay in its requester's namespace and on its node");
  const auto metadata = kube::decode<kube::ObjectMeta>(pod.at("metadata"));
  if (!metadata) return wrap(metadata.error(), "metadata");
  if (metadata->annotations.contains(annotation::server_patch) ||
      metadata->annotations.contains(annotation::server_config) ||
      metadata->labels.contains(label::launcher_config))
    return fail("a direct provider cannot also be a requester or a launcher");
  return pod.get_object();
}

Result<std::uint16_t> probed_port(const json::value& container) {
  boost::system::error_code absent;
  const json::value* port = container.find_pointer("/readinessProbe/httpGet/port", absent);
  if (port == nullptr)
    return fail("{} needs an HTTP readiness probe, which gives the engine's port", main_container);
  if (const json::value* ports = container.find_pointer("/ports", absent)) {
    for (const json::value& each : ports->as_array())
      if (port->is_string() && port->get_string() == kube::string_at(each, "/name"))
        port = &each.at("containerPort");
  }
  if (*port == "http" || *port == "HTTP") return std::uint16_t{80};
  const auto number = port->try_to_number<std::uint16_t>();
  if (!number || *number == 0)
    return fail(
        "the readiness probe's port is neither a port's number nor a container port's name");
  return *number;
}

void give_gpus(json::object& container, const Seat& seat) {
  if (seat.gpu_indices) {
    set_variable(container, "CUDA_VISIBLE_DEVICES",
                 fmt::to_string(fmt::join(*seat.gpu_indices, ",")));
  } else if (!seat.gpu_uuids.empty()) {
    set_variable(container, "NVIDIA_VISIBLE_DEVICES",
                 fmt::to_string(fmt::join(seat.gpu_uuids, ",")));
  }
  // The requester holds them, so the provider must not be charged for them too.
  for (const std::string_view key : {"limits", "requests"})
    object_in(object_in(container, "resources"), key)[gpu_resource] = "0";
}

void mark_bound(json::object& metadata, const kube::ObjectMeta& requester, const Seat& seat,
                const std::string& hash) {
  metadata["namespace"] = requester.ns;
  metadata["generateName"] = requester.name.substr(0, 240) + "-dual-";
  array_in(metadata, "finalizers").emplace_back(finalizer::provider);
  json::object& annotations = object_in(metadata, "annotations");
  annotations[annotation::nominal] = hash;
  annotations[annotation::requester] = api::dual::Requester{requester.uid, requester.name}.text();
  annotations[annotation::accelerators] = fmt::to_string(fmt::join(seat.gpu_uuids, ","));
  json::object& labels = object_in(metadata, "labels");
  labels[label::dual] = kube::label_value_for(requester.name);
  labels[label::sleeping] = "false";
  labels[label::may_sleep] = "true";
}

Result<DirectProvider> build_direct(const json::value& requester, const kube::ObjectMeta& metadata,
                                    const Seat& seat) {
  const auto patch = read_patch(metadata, seat);
  if (!patch) return Failure(patch.error());
  const auto base = patch_base(requester, metadata);
  if (!base) return Failure(base.error());
  const auto merged = merge_pod(base->pod, *patch);
  if (!merged) return Failure(merged.error());
  auto pod = checked_result(*merged, *base, metadata.ns, seat);
  if (!pod) return Failure(pod.error());

  json::object& spec = object_in(*pod, "spec");
  const auto container = find_main_container(spec);
  if (!container) return Failure(container.error());
  const auto port = probed_port(**container);
  if (!port) return Failure(port.error());
  give_gpus(**container, seat);
  pin_to_node(spec, seat.node, seat.hostname);
  // A sleeper that was restarted would come up awake, on GPUs that may be another's.
  spec["restartPolicy"] = "Never";
  std::string hash =
      digest_of(fmt::format("{};gpus={};node={}", go_json(*merged, KeyOrder::sorted),
                            fmt::join(seat.gpu_indices.value_or(seat.gpu_uuids), ","), seat.node));
  mark_bound(object_in(*pod, "metadata"), metadata, seat, hash);
  return DirectProvider{std::move(*pod), std::move(hash), *port};
}

}  // namespace

Result<DirectProvider> direct_provider(const json::value& requester, const Seat& seat) {
  const auto given = requester.try_at("metadata");
  if (!given) return fail("the requester has no metadata");
  const auto metadata = kube::decode<kube::ObjectMeta>(*given);
  if (!metadata) return Failure(metadata.error());
  auto provider = build_direct(requester, *metadata, seat);
  if (!provider) return wrap(provider.error(), annotation::server_patch);
  return provider;
}

}  // namespace drover::actuation
