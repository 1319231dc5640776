#include "evaluation/kueue/manifest.h"

#include <array>
#include <ranges>
#include <set>

#include <openssl/evp.h>

#include "base/text.h"
#include "evaluation/marks.h"
#include "evaluation/step.h"
#include "kube/json_text.h"
#include "kube/selector.h"

template const drover::kube::Codec& drover::kube::codec_of<drover::evaluation::kueue::Workload>();

namespace drover::evaluation::kueue {
namespace {

namespace json = boost::json;

constexpr std::string_view time_limit_label = "kueue.x-k8s.io/max-exec-time-seconds";

json::object class_fields(const kube::Resource& kind, const std::string& name, std::int32_t value,
                          std::string_view version) {
  json::object fields{{"priority", value}};
  if (version == new_version) {
    json::value& ref = fields["priorityClassRef"];
    if (!name.empty()) ref = {{"group", kind.group}, {"kind", kind.kind}, {"name", name}};
    return fields;
  }
  json::value source;
  if (!name.empty()) {
    source = kind == WorkloadClass::resource ? "kueue.x-k8s.io/workloadpriorityclass"
                                             : "scheduling.k8s.io/priorityclass";
  }
  fields["priorityClassName"] = name.empty() ? json::value() : json::value(name);
  fields["priorityClassSource"] = source;
  return fields;
}

// A pod may repeat a variable, and the last one counts. A Workload may not.
void drop_repeated_variables(json::object& container) {
  if (!container.contains("env")) return;
  json::array kept;
  std::set<std::string_view> names;
  for (const json::value& each : array_in(container, "env") | std::views::reverse) {
    if (names.insert(kube::string_at(each, "/name")).second) kept.insert(kept.begin(), each);
  }
  container["env"] = std::move(kept);
}

json::object template_of(json::object pod) {
  json::object metadata{{"labels", metadata_in(pod, "labels")}};
  metadata["annotations"] = metadata_in(pod, "annotations");
  json::object& spec = object_in(pod, "spec");
  for (const std::string_view list : {"containers", "initContainers"}) {
    for (json::value& each : array_in(spec, list)) {
      if (each.is_object()) drop_repeated_variables(each.get_object());
    }
  }
  return {{"metadata", std::move(metadata)}, {"spec", std::move(spec)}};
}

kube::ObjectMeta metadata_for(const api::LMEvalJob& job, std::string_view run) {
  kube::ObjectMeta metadata{.name = workload_name(job.metadata), .ns = job.metadata.ns};
  metadata.labels.emplace(job_uid_label, job.metadata.uid);
  metadata.labels.emplace(marks::watched, kube::label_value_for(job.metadata.name));
  metadata.annotations.emplace(marks::run, run);
  for (const auto& [key, value] : job.metadata.annotations) {
    if (key.starts_with("provreq.kueue.x-k8s.io/") || key == "kueue.x-k8s.io/admission-gated-by")
      metadata.annotations.emplace(key, value);
  }
  metadata.finalizers.emplace_back(finalizer);
  ensure(kube::set_controller(metadata, kube::ref(job)).has_value(), "it has no other owner");
  return metadata;
}

bool same_needs(const ContainerNeeds& a, const ContainerNeeds& b) {
  // A limit stands for a missing request, and either side may have filled that in.
  const auto requests = [](const ContainerNeeds& container) {
    api::ResourceList all = container.resources.requests;
    all.insert(container.resources.limits.begin(), container.resources.limits.end());
    return all;
  };
  return a.name == b.name && requests(a) == requests(b);
}

}  // namespace

std::string_view queue_of(const api::LMEvalJob& job) {
  return kube::value_of(job.metadata.labels, api::eval_marks::queue);
}

std::string workload_name(const kube::ObjectMeta& job) {
  const kube::Resource& kind = api::LMEvalJob::resource;
  const std::string identity =
      fmt::format("{}\n{}\n{}\n{}", kind.kind, kind.group, job.name, job.uid);
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  EVP_Digest(identity.data(), identity.size(), hash.data(), nullptr, EVP_sha1(), nullptr);
  std::string prefix = ("lmevaljob-" + job.name).substr(0, 247);
  if (prefix.ends_with('.')) prefix.pop_back();  // A hyphen may not follow it.
  return fmt::format("{}-{:02x}{:02x}{:x}", prefix, hash[0], hash[1], hash[2] >> 4U);
}

Result<std::optional<std::int32_t>> time_limit_of(const api::LMEvalJob& job) {
  const std::string_view text = kube::value_of(job.metadata.labels, time_limit_label);
  if (text.empty()) return std::nullopt;
  const auto seconds = parse_number<std::int32_t>(text);
  if (seconds && *seconds > 0) return seconds;
  return fail("the label {} is {:?}, but must be a number above 0", time_limit_label, text);
}

Result<json::object> priority_fields(const api::LMEvalJob& job, const View& kueue) {
  const std::string name(kube::value_of(job.metadata.labels, api::eval_marks::priority_class));
  if (!name.empty()) {
    const auto found = kueue.catalog->workload_classes.get({"", name});
    if (!found) return fail("there is no WorkloadPriorityClass {}", name);
    return class_fields(WorkloadClass::resource, name, found->value, kueue.version);
  }
  std::shared_ptr<const PodClass> usual;
  for (const auto& each : kueue.catalog->pod_classes.list()) {
    if (each->global_default && (!usual || each->value < usual->value)) usual = each;
  }
  return class_fields(PodClass::resource, usual ? usual->metadata.name : "",
                      usual ? usual->value : 0, kueue.version);
}

Result<json::object> manifest(const api::LMEvalJob& job, std::string_view run,
                              const json::object& pod, const View& kueue) {
  const auto seconds = time_limit_of(job);
  if (!seconds) return Failure(seconds.error());
  auto spec = priority_fields(job, kueue);
  if (!spec) return spec;
  (*spec)["queueName"] = queue_of(job);
  (*spec)["maximumExecutionTimeSeconds"] = json::value_from(*seconds);
  json::object set{{"name", pod_set_name}, {"count", 1}, {"template", template_of(pod)}};
  for (const std::string_view how : {"required", "preferred"}) {
    const auto level = kube::value_of(job.metadata.annotations,
                                      fmt::format("kueue.x-k8s.io/podset-{}-topology", how));
    if (!level.empty()) object_in(set, "topologyRequest")[how] = level;
  }
  array_in(*spec, "podSets").emplace_back(std::move(set));
  return json::object{{"metadata", kube::encode(metadata_for(job, run))}, {"spec", *spec}};
}

bool covers(const Workload& workload, const json::object& pod) {
  const auto wanted = kube::decode<PodTemplate>(pod);
  if (!wanted || workload.spec.pod_sets.size() != 1) return false;
  const Footprint& asked = workload.spec.pod_sets.front().pod.spec;
  return std::ranges::equal(asked.containers, wanted->spec.containers, same_needs) &&
         std::ranges::equal(asked.init_containers, wanted->spec.init_containers, same_needs) &&
         asked.tolerations.size() == wanted->spec.tolerations.size();
}

}  // namespace drover::evaluation::kueue
