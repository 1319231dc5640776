#include "models/replica.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "kube/json_text.h"
#include "workload/marks.h"
#include "workload/render.h"

namespace drover::models {
namespace {

namespace marks = workload::marks;
using workload::Objection;

// What a scheduler or `capacity` is given to notice room that a pod has left.
constexpr Duration longest_settling = 15s;

std::optional<Objection> loader_report(const api::ContainerPhase& exit) {
  constexpr std::string_view reasons[] = {"TokenRequired",      "TokenRejected",
                                          "LicenseNotAccepted", "AccessDenied",
                                          "ModelFilesNotFound", "DownloadFailed"};
  const auto report = kube::parse_json(exit.message);
  if (!report || !std::ranges::contains(reasons, kube::string_at(*report, "/reason")))
    return std::nullopt;
  return Objection{std::string(kube::string_at(*report, "/reason")),
                   std::string(kube::string_at(*report, "/message"))};
}

void note_unbound(Replica& replica, const Pod& pod, const Patience& patience, WallTime settled) {
  if (replica.state == Replica::State::unplaceable) return;
  replica.state = Replica::State::waiting;
  const kube::Condition* scheduled = kube::find_condition(pod.status.conditions, "PodScheduled");
  if (scheduled != nullptr && scheduled->reason == "SchedulingGated" && patience.managed) {
    replica.why = "managed capacity has yet to give it a machine";
  } else if (scheduled != nullptr) {
    replica.why = scheduled->message.substr(0, scheduled->message.find(" preemption:"));
  }

  if (const auto refusal = kube::value_of(pod.metadata.annotations, marks::no_capacity);
      !refusal.empty()) {
    // Its flavor is named wherever this is shown.
    const std::string prefix = replica.flavor + ": ";
    replica.why = refusal.substr(refusal.starts_with(prefix) ? prefix.size() : 0);
    replica.overdue_at = settled;
  } else if (!patience.managed && scheduled != nullptr && scheduled->reason == "Unschedulable") {
    // The time was rounded down.
    replica.overdue_at =
        std::max(scheduled->last_transition_time + 1s + patience.deadline, settled);
  }
  if (replica.overdue_at && *replica.overdue_at <= patience.now)
    replica.state = Replica::State::unplaceable;
}

std::string flavor_of(const Pod& pod, const NodeLabels& labels_of) {
  const workload::Flavors flavors = workload::recorded_flavors(pod.metadata);
  if (flavors.size() == 1) return flavors.front().name;
  const kube::Labels* node = labels_of(pod.spec.node_name);
  const api::Flavor* found = node != nullptr ? workload::flavor_of_node(flavors, *node) : nullptr;
  return found != nullptr ? found->name : "";
}

Replica replica_of(const Pods& group, const Patience& patience, WallTime settled,
                   const NodeLabels& labels_of) {
  const Pod& leader = *group.front();
  const auto annotation = [&](std::string_view key) {
    return std::string(kube::value_of(leader.metadata.annotations, key));
  };
  const auto index = kube::value_of(leader.metadata.labels, marks::group_index);
  Replica replica{.pod = kube::ref(leader),
                  .group = parse_number<std::int32_t>(index).value_or(0),
                  .revision = annotation(revision_key),
                  .placement = annotation(placement_key),
                  .created = leader.metadata.creation_timestamp.value_or(WallTime()),
                  .move = annotation(marks::move),
                  .model = std::string(kube::value_of(leader.metadata.labels, marks::model)),
                  .flavor = flavor_of(leader, labels_of)};
  if (group.size() < parse_number<std::size_t>(annotation(marks::group_size)).value_or(1))
    replica.state = Replica::State::starting;
  for (const auto& pod : group) {
    if (pod->spec.node_name.empty()) note_unbound(replica, *pod, patience, settled);
    if (!kube::is_true(pod->status.conditions, "Ready"))
      replica.state = std::min(replica.state, Replica::State::starting);
    if (!replica.trouble) replica.trouble = trouble_with(*pod);
  }
  return replica;
}

// As when the weights outgrow a node's disk: each pod is replaced before it shows any trouble.
void note_evictions(std::vector<Replica>& replicas, const Pods& pods) {
  if (std::ranges::contains(replicas, Replica::State::serving, &Replica::state)) return;
  for (const auto& pod : pods) {
    if (pod->status.phase != "Failed" || pod->status.reason != "Evicted") continue;
    for (Replica& replica : replicas) {
      if (!replica.trouble &&
          replica.revision == kube::value_of(pod->metadata.annotations, revision_key))
        replica.trouble = {
            "Evicted", fmt::format("{} was evicted: {}", pod->metadata.name, pod->status.message)};
    }
  }
}

}  // namespace

std::optional<Objection> container_trouble(const ContainerStatus& container, const Pod& pod) {
  const api::ContainerPhase waiting = container.state.waiting.value_or(api::ContainerPhase());
  if (waiting.reason.contains("Image")) {
    return Objection{"ImagePullFailed",
                     fmt::format("the image {} of the container {} cannot be pulled",
                                 container.image, container.name)};
  }
  const bool is_loader = container.name.starts_with(workload::loader_name);
  Objection trouble{.reason = is_loader ? "DownloadFailed" : "EngineCrashing"};
  // While it is tried again, the last failure stands.
  const auto& exit = container.last_exit();
  if (waiting.reason.ends_with("Error") ||
      (exit && exit->reason == "StartError" && !container.ready)) {
    trouble.message =
        fmt::format("the container {} cannot start: {}", container.name,
                    waiting.reason.ends_with("Error") ? waiting.message : exit->message);
    return trouble;
  }
  if (container.ready || !exit || (exit->exit_code == 0 && container.name != workload::runner_name))
    return std::nullopt;
  if (auto report = is_loader ? loader_report(*exit) : std::nullopt) return report;
  // Its log is not quoted, since engines print their arguments, keys included.
  trouble.message = fmt::format(
      "{0} exited with code {1} ({2}); see kubectl logs -n {3} {4} -c {0}", container.name,
      exit->exit_code, exit->reason, pod.metadata.ns, pod.metadata.name);
  return trouble;
}

std::optional<Objection> trouble_with(const Pod& pod) {
  for (const auto* list : {&pod.status.init_container_statuses, &pod.status.container_statuses}) {
    for (const ContainerStatus& container : *list) {
      if (auto trouble = container_trouble(container, pod)) return trouble;
    }
  }
  return std::nullopt;
}

std::vector<Replica> replicas_of(const Pods& pods, const Patience& patience,
                                 const NodeLabels& labels_of) {
  // No replica gives up while a sibling is leaving the room that it needs.
  WallTime freed = patience.room_freed;
  std::map<std::string, Pods> groups;
  for (const auto& pod : pods) {
    const kube::ObjectMeta& metadata = pod->metadata;
    if (pod->has_ended()) continue;
    if (metadata.deletion_timestamp) {
      // A kubelet that has stopped a pod moves its deletion time back, just before it goes.
      const bool is_going =
          metadata.deletion_grace_period_seconds == 0 && metadata.finalizers.empty();
      if (!pod->spec.node_name.empty())
        freed = std::max(freed, is_going ? patience.now : *metadata.deletion_timestamp);
      continue;
    }
    const std::string_view index = kube::value_of(metadata.labels, marks::group_index);
    // A leader's name is the start of its workers', so it comes first.
    groups[std::string(index.empty() ? metadata.name : index)].push_back(pod);
  }
  const WallTime settled = freed + std::min(3 * patience.deadline, longest_settling);
  std::vector<Replica> replicas;
  replicas.reserve(groups.size());
  for (const auto& [name, group] : groups)
    replicas.push_back(replica_of(group, patience, settled, labels_of));
  note_evictions(replicas, pods);
  std::ranges::stable_sort(replicas, {}, &Replica::group);
  return replicas;
}

}  // namespace drover::models
