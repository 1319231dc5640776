// Adapters, and the other names that lead to a model.
#include <algorithm>

#include "api/adapter_record.h"
#include "base/text.h"
#include "overview/trace.h"
#include "workload/marks.h"

namespace drover::overview {
namespace {

const kube::Condition* bad_condition(const api::ModelAdapter& adapter, std::string_view type) {
  const kube::Condition* said = kube::find_condition(adapter.status.conditions, type);
  return said != nullptr && said->status == "False" ? said : nullptr;
}

bool is_under_way(std::string_view reason) {
  return reason == "Loading" || reason == "Unloading" || reason == "Swapping";
}

// The Playground of its base model that is best placed to take it.
std::optional<Finding> trace_base(const Index& index, const api::ModelAdapter& adapter) {
  const kube::Labels of_lora{{std::string(workload::marks::lora), "true"}};
  const auto& selector = adapter.spec.pod_selector;
  const bool needs_lora = selector && selector->match_labels == of_lora;
  std::optional<Finding> best;
  std::optional<Finding> unfit;
  for (const api::Playground* base :
       index.playgrounds_serving.all(adapter.metadata.ns, adapter.spec.base_model)) {
    const auto lora = trim(kube::value_of(base->metadata.annotations, workload::marks::lora));
    if (needs_lora && !equals_ignoring_case(lora, "true")) {
      unfit = through("Playground", base->metadata, "takes no adapters",
                      {State::failing, "LoraNotEnabled",
                       fmt::format("the Playground {} does not have the annotation {}",
                                   base->metadata.name, workload::marks::lora)});
    } else if (Finding found = trace(index, *base); !best || is_better(found, *best)) {
      best = std::move(found);
    }
  }
  return best ? best : unfit;
}

// What keeps the pods that it could go to from being candidates.
std::optional<Finding> trace_hosts(const Index& index, const api::ModelAdapter& adapter) {
  if (auto base = trace_base(index, adapter)) {
    if (base->serves()) return std::nullopt;
    base->message = fmt::format("its base model {}: {}", adapter.spec.base_model, base->message);
    return base;
  }
  std::optional<Finding> best;
  const auto& selector = adapter.spec.pod_selector;
  if (!selector) return best;
  for (const Pod* pod : index.candidates_for(adapter.metadata.ns, selector->match_labels)) {
    if (!selector->matches(pod->metadata.labels) || !pod->is_live()) continue;
    if (pod->takes_requests()) return std::nullopt;
    if (!best) best = trace(index, *pod);
  }
  return best;
}

bool is_pooled(const Index& index, const Pod& pod) {
  return pod.metadata.labels.contains(workload::marks::serves) ||
         !index.objects->knows(api::InferencePool::resource) ||
         std::ranges::any_of(index.objects->pools, [&](const api::InferencePool& pool) {
           return api::selects(pool, pod.metadata);
         });
}

// Its status can outlive its pods, if the controller is gone.
Finding trace_instances(const Index& index, const api::ModelAdapter& adapter) {
  std::optional<Finding> best;
  for (const std::string& name : adapter.status.instances) {
    const Pod* pod = index.pods.one(adapter.metadata.ns, name);
    if (pod == nullptr) continue;
    Finding found = trace(index, *pod);
    if (found.serves() && !is_pooled(index, *pod)) {
      found = {State::failing, "NotInPool",
               fmt::format("it is loaded on {}, which no InferencePool selects", name),
               std::move(found.chain)};
    }
    if (found.serves()) return found;
    if (!best) best = std::move(found);
  }
  if (!index.knows_pods) return {};
  if (best) return *best;
  return index.lacks_controller("adapters")
             ? no_controller(index, "adapters")
             : Finding{State::starting, "Loading", "the pods that held it are gone"};
}

Finding trace_loaded(const Index& index, const api::ModelAdapter& adapter) {
  Finding found = trace_instances(index, adapter);
  if (!found.serves()) return found;
  for (const char* type : {"Initialized", "UpToDate", "Scheduled"}) {
    if (const kube::Condition* said = bad_condition(adapter, type)) {
      return {is_under_way(said->reason) ? State::serving : State::degraded, said->reason,
              said->message, std::move(found.chain)};
    }
  }
  return found;
}

Finding trace_adapter(const Index& index, const api::ModelAdapter& adapter) {
  if (adapter.metadata.deletion_timestamp)
    return trace_deletion(index, adapter.metadata, "adapters");
  if (!adapter.status.instances.empty()) return trace_loaded(index, adapter);
  const kube::Condition* said = bad_condition(adapter, "Ready");
  if (is_neglected(index, adapter.metadata, "adapters", said != nullptr))
    return no_controller(index, "adapters");
  if (said == nullptr || is_under_way(said->reason))
    return {State::starting, "Loading", said != nullptr ? said->message : "it is being placed"};
  const bool is_idle = said->reason == "OnDemand";
  const bool lacks_host = said->reason == "NoCandidatePods" ||
                          said->reason == "BaseModelMismatch" ||
                          said->reason == "EngineUnreachable";
  if (is_idle || lacks_host) {
    if (auto host = trace_hosts(index, adapter)) return std::move(*host);
  }
  if (is_idle) return {State::asleep, "OnDemand", "its next request loads it"};
  return {State::failing, said->reason, said->message};
}

}  // namespace

Finding trace(const Index& index, const api::ModelAdapter& adapter) {
  return through("ModelAdapter", adapter.metadata,
                 "loaded on " + count_of(adapter.status.instances.size(), "pod"),
                 trace_adapter(index, adapter));
}

std::optional<Finding> trace_served(const Index& index, std::string_view ns,
                                    std::string_view name) {
  std::optional<Finding> best;
  for (const api::Playground* each : index.playgrounds_serving.all(ns, name)) {
    if (Finding found = trace(index, *each); !best || is_better(found, *best))
      best = std::move(found);
  }
  if (const api::ModelAdapter* adapter = index.adapters.one(ns, name); adapter != nullptr && !best)
    best = trace(index, *adapter);
  return best;
}

Finding trace(const Index& index, const api::InferenceModelRewrite& rewrite,
              std::string_view name) {
  const kube::ObjectMeta& metadata = rewrite.metadata;
  const kube::Condition* accepted = kube::find_condition(rewrite.status.conditions, "Accepted");
  if (accepted != nullptr && accepted->status == "False") {
    return through("InferenceModelRewrite", metadata, "not accepted",
                   {State::failing, "RewriteRefused",
                    fmt::format("{}: {}", accepted->reason, accepted->message)});
  }
  const auto rule = std::ranges::find_if(rewrite.spec.rules, [&](const api::RewriteRule& each) {
    return std::ranges::any_of(each.matches,
                               [&](const auto& match) { return match.model.value == name; });
  });
  std::vector<api::RewriteTarget> targets{{std::string(name)}};
  if (rule != rewrite.spec.rules.end() && !rule->targets.empty()) targets = rule->targets;
  std::erase_if(targets, [](const api::RewriteTarget& each) { return each.weight == 0; });

  const api::InferencePool* pool = index.pools.one(metadata.ns, rewrite.spec.pool_ref.name);
  std::optional<Finding> worst;
  bool any_serves = false;
  std::string note;
  for (const api::RewriteTarget& target : targets) {
    note += fmt::format("{}{}", note.empty() ? "sends to " : ", ", target.model_rewrite);
    // Only its pods know what a pool of the user's own serves.
    std::optional<Finding> found = trace_served(index, metadata.ns, target.model_rewrite);
    if (!found && pool != nullptr && kube::controller_of(pool->metadata) == nullptr)
      found = trace(index, *pool);
    if (!found) {
      found = {State::failing, "TargetNotFound",
               fmt::format("nothing serves its target {}", target.model_rewrite)};
    }
    any_serves = any_serves || found->serves();
    if (!worst || is_better(*worst, *found)) worst = std::move(found);
  }
  Finding found = worst.value_or(Finding{State::failing, "TargetNotFound", "it has no target"});
  if (any_serves && !found.serves() && found.state != State::asleep) found.state = State::degraded;
  return through("InferenceModelRewrite", metadata, std::move(note), std::move(found));
}

}  // namespace drover::overview
