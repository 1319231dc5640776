#include "api/playground.h"

#include <algorithm>

#include <boost/json/parse.hpp>

#include "kube/crd.h"

namespace drover::kube {
template const Codec& codec_of<api::ServingStatus>();
template const Codec& codec_of<api::Playground>();
template const Codec& codec_of<api::InferenceService>();
}  // namespace drover::kube

namespace drover::api {
namespace {

// A pod template stays as it is. This much of its shape lets a rule see its containers' names.
void require_model_runner(kube::Schema& pod_template) {
  pod_template.keywords["properties"] = boost::json::parse(R"({
    "spec": {"type": "object", "description": "The pod.",
      "x-kubernetes-preserve-unknown-fields": true, "properties": {
      "containers": {"type": "array", "description": "Its containers.", "maxItems": 64, "items": {
        "type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {
          "name": {"type": "string", "description": "One is model-runner.", "maxLength": 63}}}}}}})");
  pod_template.rule(
      "has(self.spec) && has(self.spec.containers) && "
      "self.spec.containers.exists(c, has(c.name) && c.name == 'model-runner')",
      "it needs a container named model-runner");
}

kube::CrdOptions serving_crd(std::string short_name, std::string model_path) {
  const auto condition = [](std::string_view type, std::string_view part) {
    return fmt::format(R"(.status.conditions[?(@.type=="{}")].{})", type, part);
  };
  return {.short_names = {std::move(short_name)},
          .columns = {{"Model", "string", std::move(model_path), "What it serves."},
                      {"Replicas", "integer", ".status.replicas", "How many exist."},
                      {"Status", "string", condition("Available", "reason"), "Whether all serve."},
                      {"Progress", "string", condition("Progressing", "reason"), "What it awaits."},
                      {"Flavors", "string", condition("BestFlavor", "message"), "", 1}},
          .scale = kube::ScalePaths{".spec.replicas", ".status.replicas", ".status.selector"}};
}

constexpr std::string_view flavors_doc =
    "The main model's flavors that may be used, best first. Absent means all, in its order.";

}  // namespace

void ModelRef::describe(kube::Fields<ModelRef>& field) {
  field(&ModelRef::name, "An OpenModel.").required().length(1, 253);
  field(&ModelRef::role, "A draft proposes tokens for the main model to check.")
      .defaulted()
      .one_of({"main", "draft"});
}

std::string_view ModelClaims::named(std::string_view role) const {
  const auto found = std::ranges::find(models, role, &ModelRef::role);
  return found == models.end() ? std::string_view() : found->name;
}

void ModelClaims::describe(kube::Fields<ModelClaims>& field) {
  field(&ModelClaims::models, "One main model, and perhaps its draft.")
      .required()
      .size(1, 8)
      .rule("self.exists(m, m.role == 'main')", "one model must be main")
      .rule("!self.exists(m, m.role == 'draft') || self.size() == 2",
            "a draft goes with exactly one main model");
  field(&ModelClaims::inference_flavors, flavors_doc);
}

void ModelClaim::describe(kube::Fields<ModelClaim>& field) {
  field(&ModelClaim::model_name, "An OpenModel.").required().length(1, 253);
  field(&ModelClaim::inference_flavors, flavors_doc);
}

void RuntimeConfig::describe(kube::Fields<RuntimeConfig>& field) {
  field(&RuntimeConfig::backend_name,
        "A BackendRuntime, or vllm, sglang, llamacpp, tgi, ollama or tensorrt-llm.")
      .defaulted();
  field(&RuntimeConfig::version, "Another tag of its image.");
  field(&RuntimeConfig::envs, "Variables, which replace the runtime's of the same names.");
  field(&RuntimeConfig::config_name,
        "Its preset. Absent means default, or speculative-decoding with a draft.");
  field(&RuntimeConfig::args, "Arguments to put after the preset's.");
  field(&RuntimeConfig::resources, "Amounts that replace the preset's.");
  field(&RuntimeConfig::shared_memory_size, "The size of /dev/shm.");
}

void ElasticConfig::describe(kube::Fields<ElasticConfig>& field) {
  field(&ElasticConfig::min_replicas, "The fewest replicas. With 0, requests set `replicas`.")
      .defaulted()
      .range(0);
  field(&ElasticConfig::max_replicas, "The most.").required().range(1);
  field(&ElasticConfig::scale_trigger, "What it scales by. Absent means the preset's.")
      .rule("has(self.hpa)", "scaleTrigger needs hpa");
  field.whole().rule("self.minReplicas < self.maxReplicas",
                     "minReplicas must be below maxReplicas");
}

ModelClaims PlaygroundSpec::claims() const {
  if (model_claim) return {{{.name = model_claim->model_name}}, model_claim->inference_flavors};
  return model_claims.value_or(ModelClaims());
}

void PlaygroundSpec::describe(kube::Fields<PlaygroundSpec>& field) {
  field(&PlaygroundSpec::replicas, "How many pods serve it.").defaulted().range(0);
  field(&PlaygroundSpec::model_claim, "The model.");
  field(&PlaygroundSpec::model_claims, "The model and its draft.")
      .rule("self.models.exists_one(m, m.role == 'main')", "only one model can be main");
  field(&PlaygroundSpec::backend_runtime_config, "The engine.");
  field(&PlaygroundSpec::elastic_config, "With a trigger, an autoscaler sets `replicas`.");
  field.whole().rule("has(self.modelClaim) != has(self.modelClaims)",
                     "give either modelClaim or modelClaims");
}

void ServingStatus::describe(kube::Fields<ServingStatus>& field) {
  field(&ServingStatus::conditions,
        "Available, Progressing and BestFlavor; on a Service, also Outdated.");
  field(&ServingStatus::replicas, "How many replicas exist.");
  field(&ServingStatus::selector, "Selects the pod that serves each.");
}

void Playground::describe(kube::Fields<Playground>& field) {
  require_label_name(field.whole().doc("A model, served by an engine in one pod per replica."));
  field(&Playground::spec, "What is served, and by what.").required();
  field(&Playground::status, "How far it is.");
}

boost::json::value Playground::crd() {
  return kube::make_crd<Playground>(serving_crd("pl", R"(.metadata.labels.llmaz\.io/model-name)"));
}

void WorkloadTemplate::describe(kube::Fields<WorkloadTemplate>& field) {
  require_model_runner(field(&WorkloadTemplate::worker_template, "A pod template.").required());
  field(&WorkloadTemplate::leader_template, "Another one, for each replica's first pod.");
  field(&WorkloadTemplate::size, "Pods in each replica, with its leader.").defaulted().range(1);
  field(&WorkloadTemplate::restart_policy, "What one pod's restart does to the others.")
      .defaulted()
      .one_of({"RecreateGroupOnPodRestart", "Default", "None"});
  field(&WorkloadTemplate::sub_group_policy, "As in a LeaderWorkerSet.");
}

void RollingUpdate::describe(kube::Fields<RollingUpdate>& field) {
  field(&RollingUpdate::max_unavailable, "How many replicas may be missing.").defaulted();
  field(&RollingUpdate::max_surge, "How many may be added.").defaulted();
}

void RolloutStrategy::describe(kube::Fields<RolloutStrategy>& field) {
  field(&RolloutStrategy::type, "There is one.").defaulted().one_of({"RollingUpdate"});
  field(&RolloutStrategy::rolling_update_configuration, "Its pace.");
}

void InferenceServiceSpec::describe(kube::Fields<InferenceServiceSpec>& field) {
  field(&InferenceServiceSpec::model_claims, "The models that its pods are given.").required();
  field(&InferenceServiceSpec::replicas, "How many replicas serve it.").defaulted().range(0);
  field(&InferenceServiceSpec::workload_template,
        "One replica. With a leader or a size above 1, it needs LeaderWorkerSet.")
      .required();
  field(&InferenceServiceSpec::rollout_strategy, "How replicas are replaced.").defaulted();
}

void InferenceService::describe(kube::Fields<InferenceService>& field) {
  require_label_name(field.whole().doc("A model, served by pods of your own design."));
  field(&InferenceService::spec, "What is served, and by what.").required();
  field(&InferenceService::status, "How far it is.");
}

boost::json::value InferenceService::crd() {
  return kube::make_crd<InferenceService>(serving_crd("isvc", ".spec.modelClaims.models[0].name"));
}

}  // namespace drover::api
