#include "models/scaling/observe.h"

#include <algorithm>

#include "api/dual_pods.h"
#include "api/standby.h"
#include "base/text.h"
#include "models/scaling/victims.h"
#include "routing/table.h"
#include "workload/dual.h"
#include "workload/marks.h"
#include "workload/wishes.h"

namespace drover::models::scaling {
namespace {

// A pod that is still there so long after its grace period may stay for ever.
constexpr Duration overstay = 10s;

Gpus gpus_of(const Pod& pod) {
  const auto ids = split(kube::value_of(pod.metadata.annotations, api::dual::gpus), ',');
  return {ids.begin(), ids.end()};
}

bool is_refused_for_room(const Pod& pod) {
  if (pod.metadata.annotations.contains(workload::marks::no_capacity)) return true;
  const kube::Condition* scheduled = kube::find_condition(pod.status.conditions, "PodScheduled");
  if (scheduled == nullptr || scheduled->reason != "Unschedulable") return false;
  const std::string causes = scheduled->message.substr(0, scheduled->message.find(" preemption:"));
  return causes.contains("Insufficient") || causes.contains("Too many pods");
}

std::optional<Seat::State> state_of(const Pod& pod) {
  if (const auto& deadline = pod.metadata.deletion_timestamp) {
    const bool overstays = *deadline + overstay < wall_now();
    if (pod.spec.node_name.empty() || overstays) return std::nullopt;
    return Seat::State::leaving;
  }
  if (pod.spec.node_name.empty())
    return is_refused_for_room(pod) ? Seat::State::refused : Seat::State::pending;
  return kube::is_true(pod.status.conditions, "Ready") ? Seat::State::serving
                                                       : Seat::State::starting;
}

void add_pod(Model& model, const std::shared_ptr<const Pod>& pod) {
  if (pod->has_ended()) return;
  if (pod->is_provider()) {
    if (!pod->metadata.deletion_timestamp && pod->is_asleep())
      model.sleepers.push_back({pod->spec.node_name, gpus_of(*pod)});
    return;
  }
  const auto state = state_of(*pod);
  if (!state) return;
  model.seats.push_back({.pod = kube::ref(*pod),
                         .state = *state,
                         .node = pod->spec.node_name,
                         .gpus = gpus_of(*pod),
                         .requests = pod->requests,
                         .priority = pod->spec.priority,
                         .rules = {pod, &pod->spec}});
}

// If they cannot be read, the Playground's condition says why.
Tuning tuning_of(const api::Playground& playground, Tuning usual) {
  const auto wishes =
      workload::Wishes::read(playground.metadata.annotations).value_or(workload::Wishes());
  return {wishes.idle_timeout.value_or(usual.idle_timeout),
          wishes.wake_timeout.value_or(usual.wake_timeout), wishes.turn.value_or(usual.turn),
          wishes.requests_per_replica.value_or(usual.requests_per_replica)};
}

void add_flavors(Model& model, const api::Playground& playground, const Caches& caches) {
  const api::ModelClaims claims = playground.spec.claims();
  if (const auto main = caches.models.get({"", std::string(claims.named("main"))})) {
    model.flavors =
        workload::claimed_flavors(*main, claims.inference_flavors).value_or(workload::Flavors());
  }
  const auto own = playground.spec.backend_runtime_config.resources.value_or(api::Resources());
  model.uses_devices = has_devices(own.limits) || has_devices(own.requests) ||
                       std::ranges::any_of(model.flavors, has_devices, &api::Flavor::limits);
}

// The pod that its ReplicaSet may not create.
void add_quota_refusal(Model& model, const api::InferenceService& service, const Caches& caches) {
  const auto is_placed = [](const Seat& seat) { return !seat.node.empty(); };
  if (model.held() >= model.replicas || !std::ranges::all_of(model.seats, is_placed)) return;
  for (const auto& child : caches.children_of(kube::ref(service))) {
    if (child->replicas == 0 || !child->refusal.contains("exceeded quota")) continue;
    model.seats.push_back(
        {.state = Seat::State::refused,
         .requests = model.flavors.empty() ? api::ResourceList() : model.flavors.front().limits});
    return;
  }
}

}  // namespace

std::optional<Model> observe_model(const api::Playground& playground, Caches& caches,
                                   const Pods& pods, const Uses& uses, Tuning usual) {
  const kube::Key key = kube::key_of(playground);
  const auto service = caches.services.get(key);
  const auto& elastic = playground.spec.elastic_config;
  if (!service || !elastic || !belongs_to(service->metadata, kube::ref(playground)))
    return std::nullopt;
  const auto name = kube::value_of(service->metadata.annotations, api::standby::model_key);
  if (name.empty()) return std::nullopt;

  const auto runtime =
      caches.runtimes.get({"", playground.spec.backend_runtime_config.backend_name});
  Model model{.key = key,
              .name = routing::full_name_of(key.ns, name),
              .replicas = playground.spec.replicas,
              .most = std::clamp(elastic->max_replicas, 1, workload::most_replicas),
              .has_autoscaler = workload::trigger_for(playground, runtime.get()).has_value(),
              .tuning = tuning_of(playground, usual)};
  if (const auto use = uses.find(model.name); use != uses.end()) model.use = use->second;
  add_flavors(model, playground, caches);
  for (const auto& pod : pods) add_pod(model, pod);
  add_quota_refusal(model, *service, caches);
  return model;
}

Machines observe_machines(Caches& caches, const std::vector<Model>& models,
                          const std::map<std::string, Instant>& freed) {
  Machines machines;
  for (const auto& node : caches.nodes.list()) {
    const auto when = freed.find(node->metadata.name);
    machines[node->metadata.name] = {.node = node,
                                     .freed = when == freed.end() ? Instant() : when->second};
  }
  std::set<std::string_view> seats;
  for (const Model& model : models) {
    for (const Seat& seat : model.seats) seats.insert(seat.pod.uid);
  }
  for (const auto& pod : caches.pods.list()) {
    const auto machine = machines.find(pod->spec.node_name);
    if (machine == machines.end() || pod->has_ended() || seats.contains(pod->metadata.uid))
      continue;
    api::ResourceList& taken = machine->second.taken;
    for (const auto& [name, amount] : pod->requests) taken[name] = taken[name] + amount;
  }
  return machines;
}

}  // namespace drover::models::scaling
