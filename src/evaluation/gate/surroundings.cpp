#include "evaluation/gate/surroundings.h"

#include <algorithm>
#include <tuple>

#include "api/standby.h"

namespace drover::gate {
namespace {

// Whether the rule sends requests for that name to another model.
bool diverts(const api::RewriteRule& rule, const std::string& name, bool is_in_its_pool) {
  const auto names_it = [&](const api::RewriteMatch& match) { return match.model.value == name; };
  const auto is_another = [&](const api::RewriteTarget& to) { return to.model_rewrite != name; };
  return (rule.matches.empty() ? is_in_its_pool : std::ranges::any_of(rule.matches, names_it)) &&
         std::ranges::any_of(rule.targets, is_another);
}

// The jobs would then score some other model.
template <class Rewrite>
std::optional<Obstacle> diversion(const kube::Store<Rewrite>& rewrites,
                                  const api::QualityGate& gate, const std::string& pool) {
  for (const auto& rewrite : rewrites.list(gate.metadata.ns)) {
    if (is_controlled_by(rewrite->metadata, gate.metadata.uid)) continue;
    for (const std::string& name : {gate.spec.model, gate.baseline(), gate.spec.candidate}) {
      const auto takes_it = [&](const api::RewriteRule& rule) {
        return diverts(rule, name, rewrite->spec.pool_ref.name == pool);
      };
      if (std::ranges::none_of(rewrite->spec.rules, takes_it)) continue;
      return Obstacle{"Rewritten",
                      fmt::format("the InferenceModelRewrite {} sends requests for {} elsewhere",
                                  rewrite->metadata.name, name)};
    }
  }
  return std::nullopt;
}

auto seniority(const api::QualityGate& gate) {
  return std::tie(gate.metadata.creation_timestamp, gate.metadata.name);
}

}  // namespace

std::string Surroundings::pool_for(const api::QualityGate& gate) const {
  const std::string& ns = gate.metadata.ns;
  if (!gate.spec.pool.empty()) return pools.get({ns, gate.spec.pool}) ? gate.spec.pool : "";
  const auto all = pools.list(ns);
  // After a promotion the model's own pool may be deleted, and the name must live on.
  for (std::string name : {gate.spec.model, gate.baseline(), gate.spec.candidate}) {
    if (const auto adapter = adapters.get({ns, name})) name = adapter->spec.base_model;
    const auto found = std::ranges::find_if(all, [&](const auto& pool) {
      const auto service = services.get(kube::key_of(*pool));
      return pool->metadata.name == name ||
             kube::value_of(pool->metadata.annotations, api::standby::model_key) == name ||
             (service && service->spec.model_claims.named("main") == name);
    });
    if (!name.empty() && found != all.end()) return (*found)->metadata.name;
  }
  return all.size() == 1 ? all.front()->metadata.name : "";
}

std::string Surroundings::weights_of(const api::QualityGate& gate) const {
  std::string sources;
  for (const std::string& name : {gate.baseline(), gate.spec.candidate}) {
    if (const auto adapter = adapters.get({gate.metadata.ns, name}))
      sources += fmt::format("{}={} ", name, adapter->spec.artifact_url);
  }
  return sources;
}

std::shared_ptr<const api::InferenceModelRewrite> Surroundings::rewrite_of(
    const api::QualityGate& gate) const {
  auto found = rewrites.get(kube::key_of(gate));
  return found && is_controlled_by(found->metadata, gate.metadata.uid) ? found : nullptr;
}

std::optional<Obstacle> Surroundings::obstacle_to(const api::QualityGate& gate) const {
  for (const auto& other : gates.list(gate.metadata.ns)) {
    if (other->spec.model == gate.spec.model && seniority(*other) < seniority(gate)) {
      return Obstacle{
          "Conflict",
          fmt::format("the QualityGate {} guards {} already; edit its candidate instead",
                      other->metadata.name, gate.spec.model)};
    }
  }
  const std::string pool = pool_for(gate);
  if (pool.empty()) {
    return Obstacle{
        "PoolNotFound",
        gate.spec.pool.empty()
            ? fmt::format("set spec.pool to the InferencePool that serves {}", gate.spec.model)
            : fmt::format("this namespace has no InferencePool {:?}", gate.spec.pool)};
  }
  const auto own = rewrite_of(gate);
  if (!own && rewrites.get(kube::key_of(gate))) {
    return Obstacle{"NameInUse", fmt::format("the InferenceModelRewrite {} is not this gate's",
                                             gate.metadata.name)};
  }
  const auto* accepted = own ? kube::find_condition(own->status.conditions, "Accepted") : nullptr;
  if (accepted != nullptr && accepted->status == "False" &&
      accepted->observed_generation == own->metadata.generation) {
    return Obstacle{"RewriteRefused", "its rewrite has no effect: " + accepted->message};
  }
  return diversion(rewrites, gate, pool).or_else([&] {
    return diversion(experimental_rewrites, gate, pool);
  });
}

}  // namespace drover::gate
