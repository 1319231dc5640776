#include "actuation/pod.h"

#include <algorithm>

#include "actuation/pods/marks.h"
#include "kube/json_text.h"

template const drover::kube::Codec& drover::kube::codec_of<drover::actuation::Pod>();

namespace drover::actuation {
namespace {

constexpr std::int64_t any_number = 1 << 20;

std::int64_t amount_in(const json::value& text) {
  if (!text.is_string()) return 0;
  const std::int64_t units = Quantity::parse(text.get_string()).value_or(Quantity()).units();
  return std::clamp<std::int64_t>(units, 0, 1LL << 50);
}

std::uint16_t probed_port(const json::value& container) {
  const json::value* port = kube::find_at(container, "/readinessProbe/httpGet/port");
  if (port == nullptr) return 0;
  if (const auto number = port->try_to_number<std::uint16_t>()) return *number;
  if (const json::value* ports = kube::find_at(container, "/ports"); ports && ports->is_array()) {
    for (const json::value& each : ports->get_array()) {
      const json::value* name = kube::find_at(each, "/name");
      const json::value* number = kube::find_at(each, "/containerPort");
      if (name && *name == *port && number && number->is_int64())
        return static_cast<std::uint16_t>(number->get_int64());
    }
  }
  return *port == "http" || *port == "HTTP" ? 80 : 0;
}

void read_container(const json::value& container, Pod& pod) {
  if (kube::string_at(container, "/name") == main_container)
    pod.engine_port = probed_port(container);
  if (const json::value* memory = kube::find_at(container, "/resources/requests/memory"))
    pod.memory_bytes += amount_in(*memory);
  if (kube::find_at(container, "/resources/claims")) pod.device_count += any_number;
  const json::value* limits = kube::find_at(container, "/resources/limits");
  if (limits == nullptr || !limits->is_object()) return;
  for (const auto& [name, amount] : limits->get_object()) {
    if (name == gpu_resource) pod.gpu_count += amount_in(amount);
    if (name.contains('/')) pod.device_count += amount_in(amount);
  }
}

Result<kube::AnyObject> decode_if_dual(const json::value& object) {
  const json::value* metadata = kube::find_at(object, "/metadata");
  const auto decoded = kube::decode<kube::ObjectMeta>(metadata ? *metadata : json::value());
  if (!decoded || role_of(*decoded) == Role::none) return kube::AnyObject();
  return read_pod(object).transform(
      [](Pod pod) { return kube::AnyObject::of(std::make_shared<const Pod>(std::move(pod))); });
}

}  // namespace

const ContainerStatus* Pod::main_status() const {
  const auto found =
      std::ranges::find(status.container_statuses, main_container, &ContainerStatus::name);
  return found == status.container_statuses.end() ? nullptr : &*found;
}

bool Pod::is_main_running() const {
  const ContainerStatus* main = main_status();
  return main != nullptr && main->state.running && !has_ended();
}

bool Pod::has_finalizer(std::string_view name) const {
  return std::ranges::contains(metadata.finalizers, name);
}

Role role_of(const kube::ObjectMeta& pod) {
  if (pod.labels.contains(label::launcher_config) ||
      pod.annotations.contains(annotation::nominal) ||
      std::ranges::contains(pod.finalizers, finalizer::provider))
    return Role::provider;
  if (pod.annotations.contains(annotation::server_patch) ||
      pod.annotations.contains(annotation::server_config) ||
      std::ranges::contains(pod.finalizers, finalizer::requester))
    return Role::requester;
  return Role::none;
}

Result<Pod> read_pod(const json::value& object) {
  auto pod = kube::decode<Pod>(object);
  const json::value* containers = kube::find_at(object, "/spec/containers");
  if (!pod || containers == nullptr || !containers->is_array()) return pod;
  for (const json::value& container : containers->get_array()) read_container(container, *pod);
  // Assigned, so that it is copied out of the storage of a whole page.
  if (pod->metadata.annotations.contains(annotation::server_patch))
    pod->whole_spec = object.at("spec").get_object();
  return pod;
}

PodCache::PodCache(kube::Client& client, kube::Scope scope)
    : Reflector(client, Pod::resource, std::move(scope), decode_if_dual, cache(), fresh_random()) {}

}  // namespace drover::actuation
