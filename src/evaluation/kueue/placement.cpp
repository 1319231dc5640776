#include "evaluation/kueue/placement.h"

#include <algorithm>

#include "evaluation/step.h"
#include "kube/json_text.h"
#include "kube/selector.h"

namespace drover::evaluation::kueue {
namespace {

Result<> merge_pairs(boost::json::object& into, const kube::Labels& pairs, std::string_view what) {
  for (const auto& [key, value] : pairs) {
    const auto [known, is_new] = into.emplace(key, value);
    const std::string_view held = kube::string_at(known->value(), "");
    if (!is_new && held != value)
      return fail("the {} {} would be both {:?} and {:?}", what, key, held, value);
  }
  return {};
}

Result<> merge_update(boost::json::object& pod, const PodSetUpdate& update) {
  Result<> done = merge_pairs(metadata_in(pod, "labels"), update.labels, "label");
  if (done) done = merge_pairs(metadata_in(pod, "annotations"), update.annotations, "annotation");
  boost::json::object& spec = object_in(pod, "spec");
  if (done) done = merge_pairs(object_in(spec, "nodeSelector"), update.node_selector, "node label");
  boost::json::array& tolerations = array_in(spec, "tolerations");
  for (const boost::json::value each : update.tolerations) {
    if (!std::ranges::contains(tolerations, each)) tolerations.push_back(each);
  }
  return done;
}

void add_kueue_marks(boost::json::object& pod, const Workload& workload,
                     const Admission& admission) {
  boost::json::object& labels = metadata_in(pod, "labels");
  labels["kueue.x-k8s.io/podset"] = pod_set_name;
  labels["kueue.x-k8s.io/local-queue-name"] = workload.spec.queue_name;
  if (kube::is_label_value(admission.cluster_queue) && !admission.cluster_queue.contains('.'))
    labels["kueue.x-k8s.io/cluster-queue-name"] = admission.cluster_queue;
  boost::json::object& annotations = metadata_in(pod, "annotations");
  annotations["kueue.x-k8s.io/workload"] = workload.metadata.name;
  if (!admission.pod_set_assignments.front().topology_assignment) return;
  if (!annotations.contains("kueue.x-k8s.io/podset-required-topology") &&
      !annotations.contains("kueue.x-k8s.io/podset-preferred-topology"))
    annotations["kueue.x-k8s.io/podset-unconstrained-topology"] = "true";
  array_in(object_in(pod, "spec"), "schedulingGates")
      .emplace_back(boost::json::object{{"name", "kueue.x-k8s.io/topology"}});
}

}  // namespace

Result<boost::json::object> place(boost::json::object pod, const Workload& workload,
                                  const Catalog& catalog) {
  const auto& admission = workload.status.admission;
  if (!admission || admission->pod_set_assignments.size() != 1)
    return fail("its admission is not for one pod set");
  std::vector<PodSetUpdate> updates;
  for (const auto& [resource, name] : admission->pod_set_assignments.front().flavors) {
    const auto flavor = catalog.flavors.get({"", name});
    if (!flavor) return fail(Cause::not_found, "there is no ResourceFlavor {}", name);
    updates.push_back(
        {.node_selector = flavor->spec.node_labels, .tolerations = flavor->spec.tolerations});
  }
  for (const AdmissionCheck& check : workload.status.admission_checks) {
    std::ranges::copy_if(check.pod_set_updates, std::back_inserter(updates),
                         [](const PodSetUpdate& each) { return each.name == pod_set_name; });
  }
  for (const PodSetUpdate& update : updates) {
    if (const auto done = merge_update(pod, update); !done) return Failure(done.error());
  }
  add_kueue_marks(pod, workload, *admission);
  return pod;
}

}  // namespace drover::evaluation::kueue
