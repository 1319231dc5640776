#include "capacity/kinds.h"

#include "base/interner.h"
#include "workload/marks.h"

namespace drover::capacity::managed {

void Pod::slim() {
  thread_local Interner<const PodShape> shapes;
  shape = shapes.share(std::make_shared<const PodShape>(shape_of(metadata, spec)),
                       metadata.labels.hash() ^ std::hash<std::string>()(metadata.ns));
  spec = {.node_name = std::move(spec.node_name),
          .scheduling_gates = std::move(spec.scheduling_gates)};
  metadata.annotations.erase_if([](const auto& entry) {
    return !std::ranges::any_of(
        std::array{"drover.dev/", "llmaz.io/", "karpenter.sh/", "leaderworkerset."},
        [&](const char* prefix) { return entry.first.starts_with(prefix); });
  });
  std::erase_if(status.conditions, [](const kube::Condition& condition) {
    return condition.type != "Ready" && condition.type != "PodScheduled";
  });
  status.conditions.shrink_to_fit();
  metadata.annotations.share();
}

bool Pod::is_daemon() const {
  const kube::OwnerReference* owner = kube::controller_of(metadata);
  return owner != nullptr && (owner->kind == "DaemonSet" || owner->kind == "Node");
}

bool Pod::is_gated() const {
  return spec.scheduling_gates.size() == 1 &&
         spec.scheduling_gates[0].name == workload::marks::gate;
}

const kube::Condition* Pod::unschedulable() const {
  const kube::Condition* verdict = kube::find_condition(status.conditions, "PodScheduled");
  return verdict != nullptr && verdict->reason == "Unschedulable" ? verdict : nullptr;
}

bool Pod::wants_machine() const {
  if (!spec.node_name.empty() || metadata.deletion_timestamp || has_ended()) return false;
  return is_gated() ||
         (!is_released() && !is_daemon() && unschedulable() != nullptr &&
          status.nominated_node_name.empty() && !label(workload::marks::model).empty());
}

bool alike(const Pod& a, const Pod& b) {
  return a.metadata.uid == b.metadata.uid && a.metadata.annotations == b.metadata.annotations &&
         a.metadata.deletion_timestamp == b.metadata.deletion_timestamp && a.spec == b.spec &&
         a.has_ended() == b.has_ended() && a.status.conditions == b.status.conditions &&
         a.status.nominated_node_name == b.status.nominated_node_name && *a.shape == *b.shape;
}

void DaemonSet::slim() {
  spec.template_.metadata.ns = metadata.ns;
  shape = std::make_shared<const PodShape>(shape_of(spec.template_.metadata, spec.template_.spec));
  spec = {};
  metadata.annotations.clear();
}

}  // namespace drover::capacity::managed
