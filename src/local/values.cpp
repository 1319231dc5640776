#include "local/values.h"

#include <fmt/ranges.h>

#include "base/text.h"

namespace drover::local {
namespace {

std::string as_lines(const kube::Labels& labels) {
  std::vector<std::string> lines;
  for (const auto& [key, value] : labels) lines.push_back(fmt::format("{}={:?}", key, value));
  return fmt::to_string(fmt::join(lines, "\n"));
}

Result<std::string> field_value(const Surroundings& around, std::string_view path) {
  const Pod& pod = *around.pod;
  if (const auto keyed = cut(path, "['"); keyed && keyed->second.ends_with("']")) {
    const std::string_view key = keyed->second.substr(0, keyed->second.size() - 2);
    const bool is_label = keyed->first == "metadata.labels";
    return std::string(
        kube::value_of(is_label ? pod.metadata.labels : pod.metadata.annotations, key));
  }
  if (path == "metadata.name") return pod.metadata.name;
  if (path == "metadata.namespace") return pod.metadata.ns;
  if (path == "metadata.uid") return pod.metadata.uid;
  if (path == "metadata.labels") return as_lines(pod.metadata.labels);
  if (path == "metadata.annotations") return as_lines(pod.metadata.annotations);
  if (path == "spec.nodeName") return pod.spec.node_name;
  if (path == "spec.serviceAccountName") return pod.spec.service_account_name;
  if (path == "status.hostIP" || path == "status.hostIPs") return node_ip;
  if (path == "status.podIP" || path == "status.podIPs") return around.pod_ip;
  return fail("the field {:?} is not supported", path);
}

Result<std::string> resource_value(const Surroundings& around, const ResourceFieldRef& from,
                                   std::string_view own_name) {
  const std::string_view wanted = from.container_name.empty() ? own_name : from.container_name;
  const Container* container = nullptr;
  for (const auto* list : {&around.pod->spec.init_containers, &around.pod->spec.containers}) {
    const auto found = std::ranges::find(*list, wanted, &Container::name);
    if (found != list->end()) container = &*found;
  }
  if (container == nullptr) return fail("the pod has no container {:?}", wanted);
  const auto parts = cut(from.resource, ".");
  if (!parts) return fail("the resource {:?} is not supported", from.resource);

  const auto& [side, name] = *parts;
  const bool is_limit = side == "limits";
  Quantity amount =
      api::amount_of(is_limit ? container->resources.limits : container->resources.requests, name);
  if (is_limit && amount == Quantity()) amount = api::amount_of(around.allocatable, name);
  const bool in_millis = name == "cpu";
  const auto count = [&](const Quantity& q) { return in_millis ? q.millis() : q.units(); };
  const std::int64_t divisor = count(from.divisor > Quantity() ? from.divisor : Quantity(1));
  return std::to_string(count(amount) / divisor + (count(amount) % divisor != 0 ? 1 : 0));
}

Result<std::optional<std::string>> key_value(const Surroundings& around, SourceName::Kind kind,
                                             const SourceRef& from) {
  const SourceName source{kind, from.name};
  const auto keys = find_source(around, source, from.optional);
  if (!keys) return Failure(keys.error());
  if (*keys != nullptr && (*keys)->contains(from.key)) return (*keys)->at(from.key);
  if (from.optional) return std::nullopt;
  return fail(Cause::not_found, "{} has no key {:?}", source.text(), from.key);
}

}  // namespace

std::string SourceName::text() const {
  return fmt::format("{} {:?}", kind == Kind::secret ? "secret" : "configmap", name);
}

Result<const SourceKeys*> find_source(const Surroundings& around, const SourceName& source,
                                      bool optional) {
  const auto found = around.sources.find(source);
  if (found != around.sources.end()) return &found->second;
  if (optional) return nullptr;
  return fail(Cause::not_found, "{} not found", source.text());
}

Result<std::optional<std::string>> resolve_value(const Surroundings& around,
                                                 const ValueSource& from,
                                                 std::string_view container) {
  using enum SourceName::Kind;
  if (from.field_ref) return field_value(around, from.field_ref->field_path);
  if (from.resource_field_ref) return resource_value(around, *from.resource_field_ref, container);
  if (from.config_map_key_ref) return key_value(around, config_map, *from.config_map_key_ref);
  if (from.secret_key_ref) return key_value(around, secret, *from.secret_key_ref);
  return fail("this kind of value source is not supported");
}

}  // namespace drover::local
