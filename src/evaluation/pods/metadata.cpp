// Which of a job's labels and annotations reach its pod.

#include "base/text.h"
#include "evaluation/pods/parts.h"

namespace drover::evaluation::pods {
namespace {

bool has_domain(std::string_view key, std::string_view domain) {
  const auto parts = cut(key, "/");
  return parts && (parts->first == domain || parts->first.ends_with(fmt::format(".{}", domain)));
}

// These speak of the job. On the pod, the queue label would have Kueue queue it a second time.
bool is_about_the_job(std::string_view key) {
  return has_domain(key, "drover.dev") || key == api::eval_marks::scheduled_generation ||
         key == "kubectl.kubernetes.io/last-applied-configuration" ||
         (has_domain(key, "kueue.x-k8s.io") && !key.starts_with("kueue.x-k8s.io/podset-"));
}

// With these, a controller or a router would take the pod for an engine, a launcher or a requester.
bool is_a_controllers_mark(std::string_view key, std::string_view value) {
  constexpr auto domains = std::to_array<std::string_view>({"llmaz.io", "llm-d.ai", "aibrix.ai",
                                                            "leaderworkerset.sigs.k8s.io",
                                                            "inference.networking.k8s.io"});
  return std::ranges::any_of(domains, [&](auto each) { return has_domain(key, each); }) ||
         (key == "app.kubernetes.io/component" && value == "launcher") ||
         key == "pod-template-hash";
}

kube::Labels passed_on(const kube::Labels& given, std::string_view what,
                       std::vector<std::string>& ignored) {
  kube::Labels kept;
  for (const auto& [key, value] : given) {
    if (is_about_the_job(key)) continue;
    if (is_a_controllers_mark(key, value)) {
      ignored.push_back(fmt::format("the {} {} is a controller's", what, key));
    } else {
      kept.emplace(key, value);
    }
  }
  return kept;
}

void evade(const kube::LabelSelector& selector, kube::Labels& labels,
           std::vector<std::string>& ignored) {
  if (!selector.matches(labels)) return;
  const auto drop = [&](const std::string& key) {
    if (key != app_label && labels.erase(key) > 0)
      ignored.push_back(fmt::format("the label {} would make the pod pass for an engine", key));
  };
  for (const auto& [key, value] : selector.match_labels) drop(key);
  for (const kube::Requirement& each : selector.match_expressions) {
    using enum kube::Requirement::Operator;
    if (each.operator_ == in || each.operator_ == exists) drop(each.key);
  }
}

}  // namespace

kube::ObjectMeta child_metadata(const api::LMEvalJob& job, std::string_view name) {
  kube::ObjectMeta metadata{.name = std::string(name), .ns = job.metadata.ns};
  metadata.labels.emplace(app_label, app_label_value);
  std::ignore = kube::set_controller(metadata, kube::ref(job));  // A stored job has a UID.
  return metadata;
}

kube::ObjectMeta pod_metadata(const Recipe& recipe, std::vector<std::string>& ignored) {
  const kube::ObjectMeta& job = recipe.job.metadata;
  kube::ObjectMeta pod = child_metadata(recipe.job, job.name);
  pod.labels.add(passed_on(job.labels, "label", ignored));
  for (const kube::LabelSelector& each : recipe.seen.engine_selectors)
    evade(each, pod.labels, ignored);
  pod.annotations = passed_on(job.annotations, "annotation", ignored);
  pod.annotations.emplace(spec_hash_annotation, spec_hash(recipe.job));
  return pod;
}

}  // namespace drover::evaluation::pods
