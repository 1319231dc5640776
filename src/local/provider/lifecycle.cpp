#include "local/provider/lifecycle.h"

#include <algorithm>
#include <map>

#include "kube/finalizer.h"
#include "local/simulated.h"

namespace drover::provider {
namespace {

constexpr Duration launch_limit = 5min;
constexpr Duration registration_limit = 15min;

// How far a node has come. Each stage is entered once, so a later fault spares a running machine.
constexpr std::string_view stage_annotation = "drover.dev/simulated-stage";
constexpr std::string_view initialized_label = "karpenter.sh/initialized";

const api::Taint unregistered{"karpenter.sh/unregistered", "", "NoExecute"};
const api::Taint disrupted{"karpenter.sh/disrupted", "", "NoSchedule"};

bool is_device(std::string_view resource) { return resource.contains('/'); }

std::string as_amounts(const api::ResourceList& resources, std::int32_t devices_for_each) {
  std::string amounts;
  for (const auto& [name, amount] : resources) {
    const std::int32_t factor = is_device(name) ? devices_for_each : 1;
    if (factor == 0) continue;
    amounts += fmt::format("{}{}={}", amounts.empty() ? "" : ",", name, (amount * factor).text());
  }
  return amounts;
}

void declare_size(api::Node& node, const api::NodeClaim& claim, std::int32_t devices_for_each) {
  kube::Labels& annotations = node.metadata.annotations;
  annotations[local::capacity_annotation] = as_amounts(claim.status.capacity, devices_for_each);
  annotations[local::allocatable_annotation] =
      as_amounts(claim.status.allocatable, devices_for_each);
}

bool has_taint(std::span<const api::Taint> taints, const api::Taint& wanted) {
  return std::ranges::any_of(taints, [&](const api::Taint& taint) {
    return taint.key == wanted.key && taint.effect == wanted.effect;
  });
}

void add_taints(api::Node& node, std::span<const api::Taint> taints) {
  for (const api::Taint& taint : taints) {
    if (!has_taint(node.spec.taints, taint)) node.spec.taints.push_back(taint);
  }
}

class ClaimLife {
 public:
  explicit ClaimLife(const Observed& seen)
      : seen_(&seen),
        claim_(seen.claim),
        fault_(faults_of(claim_->metadata.labels, seen.faults)),
        created_(claim_->metadata.creation_timestamp.value_or(seen.time)),
        launched_(parse_timestamp(kube::value_of(claim_->metadata.annotations, launch_annotation))
                      .value_or(created_)) {}

  Step live() const {
    const auto span = parse_duration(claim_->spec.expire_after);
    if (span && seen_->time >= created_ + *span)
      return DeleteClaim{"Expired", "it is older than " + claim_->spec.expire_after};
    Step step = !has("Launched") ? launch() : !has("Registered") ? register_node() : initialize();
    if (auto* wait = std::get_if<Wait>(&step); wait != nullptr && span)
      wait->until = std::min(wait->until.value_or(WallTime::max()), created_ + *span);
    return step;
  }

  Step ending() const {
    if (seen_->node != nullptr && !has_taint(seen_->node->spec.taints, disrupted)) {
      api::Node node = *seen_->node;
      node.spec.taints.push_back(disrupted);
      return UpdateNode{std::move(node)};
    }
    const auto grace = parse_duration(claim_->spec.termination_grace_period);
    if (!grace) return Terminate();
    return Terminate{*claim_->metadata.deletion_timestamp + *grace};
  }

 private:
  Step launch() const {
    const WallTime deadline = created_ + launch_limit;
    if (seen_->time >= deadline) return DeleteClaim{"LaunchTimeout", "it was never launched"};
    if (seen_->catalog == nullptr) {
      return report({"Launched", "Unknown", "LaunchFailed",
                     "the simulated provider has no catalogue: give `drover up` --catalog"},
                    deadline);
    }
    auto instance = choose_instance(*claim_, *seen_->catalog, seen_->faults, seen_->running);
    if (!instance) return DeleteClaim{"InsufficientCapacityError", instance.error().message};
    if (faults_of(instance->labels, seen_->faults).launch_hangs) {
      return report({"Launched", "Unknown", "LaunchFailed", "the simulated launch does not end"},
                    deadline);
    }
    api::NodeClaimStatus status = with({"Launched", "True", "Launched", "a simulated machine"});
    status.provider_id = provider_id_of(*claim_);
    status.capacity = std::move(instance->capacity);
    status.allocatable = std::move(instance->allocatable);
    return Launch{std::move(instance->labels), std::move(status)};
  }

  Step register_node() const {
    if (seen_->node == nullptr) {
      const WallTime deadline = launched_ + registration_limit;
      if (seen_->time >= deadline) return DeleteClaim{"RegistrationTimeout", "no node appeared"};
      if (!fault_.never_registers && seen_->time >= booted()) return CreateNode{newborn()};
      return report({"Registered", "Unknown", "NodeNotFound", "its node has not appeared"},
                    fault_.never_registers ? deadline : std::min(booted(), deadline));
    }
    if (has_taint(seen_->node->spec.taints, unregistered)) return UpdateNode{adopted()};
    api::NodeClaimStatus status = with({"Registered", "True", "Registered", "its node is there"});
    status.node_name = seen_->node->metadata.name;
    return SetStatus{std::move(status)};
  }

  Step initialize() const {
    if (seen_->node == nullptr || seen_->node->metadata.deletion_timestamp)
      return DeleteClaim{"NodeDeleted", "its node was deleted"};
    const std::string_view stage =
        kube::value_of(seen_->node->metadata.annotations, stage_annotation);
    std::optional<WallTime> due;
    if (stage != "done") due = booted() + fault_.setup_delay.value_or(0s);
    if (stage == "set-up") *due += fault_.label_delay.value_or(0s);
    if (due && seen_->time >= *due) return UpdateNode{stage == "set-up" ? labelled() : set_up()};

    if (has("Initialized")) return Wait{due};
    if (auto waiting = obstacle()) return report(std::move(*waiting), due);
    if (!seen_->node->metadata.labels.contains(initialized_label)) {
      api::Node node = *seen_->node;
      node.metadata.labels.emplace(initialized_label, "true");
      return UpdateNode{std::move(node)};
    }
    return SetStatus{with({"Initialized", "True", "Initialized", "its node takes pods"})};
  }

  // A taint that nobody listed is no obstacle, which is what makes it a trap.
  std::optional<kube::Condition> obstacle() const {
    const api::Node& node = *seen_->node;
    const auto waiting = [](std::string reason, std::string message) {
      return kube::Condition{"Initialized", "Unknown", std::move(reason), std::move(message)};
    };
    if (!kube::is_true(node.status.conditions, "Ready"))
      return waiting("NodeNotReady", "its node is not Ready");
    for (const api::Taint& taint : node.spec.taints) {
      if (has_taint(claim_->spec.startup_taints, taint))
        return waiting("StartupTaintsExist", "its node has the startup taint " + taint.key);
      if (local::means_not_ready(taint.key))
        return waiting("KnownEphemeralTaintsExist", "its node has the taint " + taint.key);
    }
    for (const auto& [name, amount] : claim_->spec.resources.requests) {
      const auto offered = node.status.allocatable.find(name);
      const bool missing =
          offered == node.status.allocatable.end() || offered->second == Quantity();
      if (missing && amount != Quantity())
        return waiting("ResourceNotRegistered", "its node does not offer " + name);
    }
    return std::nullopt;
  }

  // As a kubelet would register it: without its GPUs, and without most of its claim's labels.
  api::Node newborn() const {
    const std::string name = "simulated-" + claim_->metadata.uid.substr(0, 13);
    api::Node node{.metadata = {.name = name}, .spec = {.provider_id = provider_id_of(*claim_)}};
    node.metadata.labels = {{std::string(local::simulated_label), "true"},
                            {"kubernetes.io/hostname", name},
                            {"kubernetes.io/os", "linux"}};
    node.metadata.annotations = {{std::string(claim_annotation), claim_->metadata.name},
                                 {std::string(stage_annotation), "booted"}};
    node.spec.taints.push_back(unregistered);
    add_taints(node, fault_.taints);
    declare_size(node, *claim_, 0);
    return node;
  }

  api::Node adopted() const {
    api::Node node = *seen_->node;
    const kube::ObjectMeta& owner = claim_->metadata;
    for (const auto& [key, value] : owner.labels) node.metadata.labels[key] = value;
    node.metadata.labels["karpenter.sh/registered"] = "true";
    node.metadata.annotations.add(owner.annotations);
    node.metadata.owner_references = {{.api_version = api::NodeClaim::resource.api_version(),
                                       .kind = std::string(api::NodeClaim::resource.kind),
                                       .name = owner.name,
                                       .uid = owner.uid}};
    if (!std::ranges::contains(node.metadata.finalizers, finalizer))
      node.metadata.finalizers.emplace_back(finalizer);
    std::erase(node.spec.taints, unregistered);
    add_taints(node, claim_->spec.taints);
    add_taints(node, claim_->spec.startup_taints);
    return node;
  }

  // What a device plugin and the other daemons of a real node do.
  api::Node set_up() const {
    api::Node node = *seen_->node;
    std::erase_if(node.spec.taints, [&](const api::Taint& taint) {
      return has_taint(claim_->spec.startup_taints, taint) && !has_taint(fault_.taints, taint);
    });
    declare_size(node, *claim_, fault_.gpu_missing ? 0 : fault_.time_slices);
    node.metadata.annotations[stage_annotation] = fault_.late_labels.empty() ? "done" : "set-up";
    return node;
  }

  api::Node labelled() const {
    api::Node node = *seen_->node;
    node.metadata.labels.add(fault_.late_labels);
    node.metadata.annotations[stage_annotation] = "done";
    return node;
  }

  api::NodeClaimStatus with(kube::Condition condition) const {
    api::NodeClaimStatus status = claim_->status;
    kube::Condition ready{"Ready", "Unknown", "NotInitialized", "its node cannot be used yet"};
    if (condition.type == "Initialized" && condition.status == "True")
      ready = {"Ready", "True", "Ready", condition.message};
    const WallTime second = std::chrono::floor<std::chrono::seconds>(seen_->time);
    kube::set_condition(status.conditions, std::move(condition), second);
    kube::set_condition(status.conditions, std::move(ready), second);
    return status;
  }

  Step report(kube::Condition condition, std::optional<WallTime> until) const {
    api::NodeClaimStatus status = with(std::move(condition));
    if (status.conditions == claim_->status.conditions) return Wait{until};
    return SetStatus{std::move(status)};
  }

  bool has(std::string_view condition) const {
    return kube::is_true(claim_->status.conditions, condition);
  }
  WallTime booted() const { return launched_ + fault_.boot_delay.value_or(0s); }

  const Observed* seen_;
  const api::NodeClaim* claim_;
  Fault fault_;
  WallTime created_;
  WallTime launched_;
};

// Ordinary pods go first, then ordinary daemons, critical pods and critical daemons.
int wave_of(const Resident& pod) {
  const kube::OwnerReference* owner = kube::controller_of(pod.metadata);
  return (pod.spec.priority_class_name.starts_with("system-") ? 2 : 0) +
         (owner != nullptr && owner->kind == "DaemonSet" ? 1 : 0);
}

}  // namespace

Step next_step(const Observed& seen) {
  const kube::Lifecycle phase = kube::lifecycle_of(seen.claim->metadata, finalizer);
  if (phase == kube::Lifecycle::needs_finalizer) return AddFinalizer();
  if (phase == kube::Lifecycle::gone) return Wait();
  const ClaimLife life(seen);
  return phase == kube::Lifecycle::live ? life.live() : life.ending();
}

std::string provider_id_of(const api::NodeClaim& claim) {
  return "simulated://" + claim.metadata.uid;
}

std::optional<std::vector<kube::Ref>> next_evictions(std::span<const Resident> pods) {
  std::map<int, std::vector<kube::Ref>> waves;
  for (const Resident& pod : pods) {
    const bool would_return = std::ranges::any_of(
        pod.spec.tolerations, [](const auto& each) { return each.tolerates(disrupted); });
    if (would_return || pod.status.phase == "Succeeded" || pod.status.phase == "Failed") continue;
    std::vector<kube::Ref>& wave = waves[wave_of(pod)];
    if (!pod.metadata.deletion_timestamp &&
        kube::value_of(pod.metadata.annotations, "karpenter.sh/do-not-disrupt") != "true") {
      wave.push_back(kube::ref(pod));
    }
  }
  if (waves.empty()) return std::nullopt;
  return waves.begin()->second;
}

}  // namespace drover::provider
