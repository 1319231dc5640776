#include "actuation/record.h"

#include <algorithm>

#include <xxhash.h>

#include "actuation/pods/marks.h"
#include "base/text.h"
#include "discovery/replica_drains.h"
#include "kube/json_text.h"

namespace drover::actuation {
namespace {

// Annotations can be written by anyone, so what cannot be read counts as empty.
json::object object_in(const Pod& pod, std::string_view key) {
  json::value value = kube::parse_json(pod.annotation(key)).value_or(nullptr);
  return value.is_object() ? std::move(value.get_object()) : json::object();
}

template <class T>
T lenient(const json::value& value) {
  return kube::decode<T>(value).value_or(T());
}

kube::Labels by_instance(const Pod& pod, bool is_launcher, std::string_view key) {
  if (is_launcher) return lenient<kube::Labels>(object_in(pod, key));
  if (pod.annotation(key).empty()) return {};
  return {{"", std::string(pod.annotation(key))}};
}

void read_launcher_tenancy(const Pod& pod, Tenancy& to) {
  to.instance = pod.annotation(annotation::instance_id);
  to.port = parse_number<std::uint16_t>(pod.annotation(annotation::server_port)).value_or(0);
  to.create_body = object_in(pod, annotation::vllm_config);
  if (const json::value* gpus = to.create_body.if_contains("gpu_uuids"))
    to.gpus = lenient<Gpus>(*gpus);
  json::object routing = object_in(pod, annotation::routing_metadata);
  to.labels = lenient<kube::Labels>(routing["labels"]);
  to.annotations = lenient<kube::Labels>(routing["annotations"]);
}

void read_direct_tenancy(const Pod& pod, Tenancy& to) {
  for (const std::string_view gpu : split(pod.annotation(annotation::accelerators), ','))
    to.gpus.emplace_back(gpu);
  to.port = pod.engine_port;
  to.labels = lenient<kube::Labels>(object_in(pod, annotation::awake_labels));
}

}  // namespace

bool overlap(const Gpus& a, const Gpus& b) { return std::ranges::find_first_of(a, b) != a.end(); }

std::string Binding::digest() const {
  return fmt::format("{:016x}", XXH3_64bits(uid.data(), uid.size()));
}

std::string drain_token(const Binding& binding) { return "sleep-" + binding.digest(); }

std::string Tenancy::server_config() const {
  const json::value* notes = create_body.if_contains("annotations");
  return notes ? std::string(kube::string_at(*notes, "/isc-name")) : "";
}

Record Record::of(const Pod& provider) {
  Record record;
  record.is_launcher = provider.metadata.labels.contains(label::launcher_config);
  if (const auto bound = api::dual::requester_in(provider.metadata.annotations)) {
    record.is_bound = true;
    record.tenancy.requester = {std::string(bound->uid), std::string(bound->name)};
    const discovery::Drain drain{drain_token(record.tenancy.requester)};
    record.is_unbinding = provider.metadata.annotations.contains(drain.annotation_key());
  }
  if (!record.is_launcher) {
    read_direct_tenancy(provider, record.tenancy);
  } else if (record.is_bound) {
    read_launcher_tenancy(provider, record.tenancy);
  }
  record.says_awake = provider.label(label::sleeping) == "false";
  record.says_asleep = provider.label(label::sleeping) == "true";
  record.slept_at = by_instance(provider, record.is_launcher, annotation::slept_at);
  record.slept_level = by_instance(provider, record.is_launcher, annotation::slept_level);
  return record;
}

int Record::level_of(std::string_view instance) const {
  return kube::value_of(slept_level, instance) == "2" ? 2 : 1;
}

}  // namespace drover::actuation
