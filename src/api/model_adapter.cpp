#include "api/model_adapter.h"

#include "kube/crd.h"

namespace drover::kube {
template const Codec& codec_of<api::AdapterStatus>();
template const Codec& codec_of<api::ModelAdapter>();
}  // namespace drover::kube

namespace drover::api {

void SecretRef::describe(kube::Fields<SecretRef>& field) {
  field(&SecretRef::name, "A Secret in this namespace.");
}

void AdapterSpec::describe(kube::Fields<AdapterSpec>& field) {
  field(&AdapterSpec::pod_selector,
        "The engine pods of this namespace that may hold it. Absent means those of Playgrounds "
        "with drover.dev/lora.");
  field(&AdapterSpec::artifact_url,
        "Its weights: a path in the pod, or a huggingface://, s3:// or https:// address. "
        "Changing it swaps them with no failed request.")
      .named("artifactURL")
      .required();
  field(&AdapterSpec::base_model, "If set, only pods that serve this model may hold it.");
  field(&AdapterSpec::scheduler_name,
        "How pods are chosen: leastAdapters, binPack, leastLatency, leastThroughput or random.")
      .defaulted();
  field(&AdapterSpec::replicas, "How many pods hold it. Absent means all that can.").range(1);
  field(&AdapterSpec::credentials_secret_ref, "What the pod's sidecar downloads it with.");
  field(&AdapterSpec::additional_config,
        "`api-key` is the engine's key and `rank` the adapter's rank. A sidecar gets them all.");
  field.whole().rule("has(self.podSelector) || has(self.baseModel)",
                     "give podSelector, or baseModel for the model of a Playground");
}

void AdapterStatus::describe(kube::Fields<AdapterStatus>& field) {
  field(&AdapterStatus::phase, "Pending, Scheduled, Running, Idle, Failed or Terminating.");
  field(&AdapterStatus::conditions, "Ready says whether it serves, and if not, why.");
  field(&AdapterStatus::instances, "The pods whose engines hold it.");
  field(&AdapterStatus::candidates, "How many selected pods are Ready.").omit_zero();
  field(&AdapterStatus::desired_replicas, "How many pods should hold it.").omit_zero();
  field(&AdapterStatus::ready_replicas, "How many do.").omit_zero();
}

void ModelAdapter::slim() {
  metadata.annotations.erase("kubectl.kubernetes.io/last-applied-configuration");
  if (!spec.pod_selector && !spec.base_model.empty())
    spec.pod_selector = kube::LabelSelector{.match_labels = {{"drover.dev/lora", "true"}}};
  metadata.annotations.share();
}

void ModelAdapter::describe(kube::Fields<ModelAdapter>& field) {
  field.whole().doc("A LoRA adapter. Clients send its name as `model`.");
  field(&ModelAdapter::spec, "Where it comes from, and where it goes.");
  field(&ModelAdapter::status, "Where it is.");
}

boost::json::value ModelAdapter::crd() {
  constexpr std::string_view reason = R"(.status.conditions[?(@.type=="Ready")].reason)";
  return kube::make_crd<ModelAdapter>(
      {.columns = {{"Phase", "string", ".status.phase", "Its state in a word."},
                   {"Desired", "integer", ".status.desiredReplicas", "Pods that should hold it."},
                   {"Ready", "integer", ".status.readyReplicas", "Pods that do."},
                   {"Candidates", "integer", ".status.candidates", "Selected pods that are Ready."},
                   {"Model Path", "string", ".spec.artifactURL", "Where its weights are."},
                   {"Reason", "string", std::string(reason), "Why it serves, or why not.", 1}}});
}

}  // namespace drover::api
