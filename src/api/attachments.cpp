#include "api/attachments.h"

#include "kube/crd.h"
#include "kube/patterns.h"

namespace drover::kube {
template const Codec& codec_of<api::InferenceObjective>();
template const Codec& codec_of<api::InferenceModelRewrite>();
}  // namespace drover::kube

namespace drover::api {
namespace {

kube::CrdOptions attachment_options(std::vector<kube::Column> columns) {
  constexpr std::string_view accepted = R"(.status.conditions[?(@.type=="Accepted")])";
  columns.insert(columns.begin(), {"Pool", "string", ".spec.poolRef.name", "Where it applies."});
  columns.push_back({"Accepted", "string", fmt::format("{}.status", accepted), "Whether it does."});
  columns.push_back({"Reason", "string", fmt::format("{}.reason", accepted), "Why, or why not."});
  return {.columns = std::move(columns)};
}

}  // namespace

void PoolRef::describe(kube::Fields<PoolRef>& field) {
  field(&PoolRef::group, "The pool's API group.")
      .defaulted()
      .length(0, 253)
      .pattern(kube::patterns::api_group);
  field(&PoolRef::kind, "The pool's kind.").defaulted().length(1, 63).pattern(kube::patterns::kind);
  field(&PoolRef::name, "The pool's name, in this namespace.").required().length(1, 253);
}

void AttachmentStatus::describe(kube::Fields<AttachmentStatus>& field) {
  field(&AttachmentStatus::conditions, "Accepted says whether it is in force, and if not, why.")
      .size(0, 8)
      .keyed_by({"type"});
}

void ObjectiveSpec::describe(kube::Fields<ObjectiveSpec>& field) {
  field(&ObjectiveSpec::pool_ref, "The pool whose requests may name this objective.").required();
  field(&ObjectiveSpec::priority,
        "Larger goes first, and absent is 0. Below 0, requests are shed when the pool is full.");
}

void InferenceObjective::describe(kube::Fields<InferenceObjective>& field) {
  field.whole().doc("A priority that requests ask for by naming this object in a header.");
  field(&InferenceObjective::spec, "The pool and the priority.");
  field(&InferenceObjective::status, "Whether it is in force.");
}

boost::json::value InferenceObjective::crd(const kube::Resource& served_as) {
  return kube::make_crd(
      served_as, kube::codec_of<InferenceObjective>(),
      attachment_options({{"Priority", "integer", ".spec.priority", "Larger goes first."}}));
}

void ModelMatch::describe(kube::Fields<ModelMatch>& field) {
  field(&ModelMatch::type, "How to compare.").defaulted().one_of({"Exact"});
  field(&ModelMatch::value, "The name that the client sends.")
      .required()
      .leaf_keywords["minLength"] = 1;
}

void RewriteMatch::describe(kube::Fields<RewriteMatch>& field) {
  field(&RewriteMatch::model, "A test of the request's `model`.").required();
}

void RewriteTarget::describe(kube::Fields<RewriteTarget>& field) {
  field(&RewriteTarget::model_rewrite, "The name that the engine gets.").required();
  field(&RewriteTarget::weight,
        "Its share of the rule's requests. Give one to every target, or to none for equal shares.")
      .range(1, 1'000'000);
}

void RewriteRule::describe(kube::Fields<RewriteRule>& field) {
  field(&RewriteRule::matches, "Any one suffices. With none, the rule matches every model.");
  field(&RewriteRule::targets, "The names to choose from. With none, the name is kept.")
      .keywords["minItems"] = 1;
}

void RewriteSpec::describe(kube::Fields<RewriteSpec>& field) {
  field(&RewriteSpec::pool_ref, "The pool whose requests are rewritten.").required();
  field(&RewriteSpec::rules,
        "An exact match comes before a catch-all, then the oldest resource, then the first rule.")
      .required();
}

void InferenceModelRewrite::describe(kube::Fields<InferenceModelRewrite>& field) {
  field.whole().doc("Replaces the model that requests name, for aliases and gradual roll-outs.");
  field(&InferenceModelRewrite::spec, "The pool and the rules.");
  field(&InferenceModelRewrite::status, "Whether it is in force.");
}

boost::json::value InferenceModelRewrite::crd(const kube::Resource& served_as) {
  return kube::make_crd(served_as, kube::codec_of<InferenceModelRewrite>(), attachment_options({}));
}

}  // namespace drover::api
