#include "evaluation/fate.h"

#include <algorithm>
#include <array>

#include "api/eval_report.h"
#include "evaluation/pods/render.h"

namespace drover::evaluation {
namespace {

constexpr std::int32_t killed_code = 137;

std::string with_detail(std::string_view what, std::string_view detail) {
  return detail.empty() ? std::string(what) : fmt::format("{}: {}", what, detail);
}

bool was_signalled(const api::ContainerPhase& end) {
  return end.exit_code == killed_code || end.exit_code == api::eval_interrupted_code;
}

// Why the cluster stopped the pod, if it says that it did.
std::optional<std::string> disruption_of(const Pod& pod) {
  const kube::Condition* target = kube::find_condition(pod.status.conditions, "DisruptionTarget");
  // The condition can be left over from an eviction that never took place.
  const bool is_going = pod.metadata.deletion_timestamp || pod.has_ended();
  if (is_going && target != nullptr && target->status == "True")
    return with_detail(target->reason, target->message);
  if (pod.metadata.deletion_timestamp) return "it was deleted";
  if (pod.status.phase == "Failed" && !pod.status.reason.empty())
    return with_detail(pod.status.reason, pod.status.message);
  return std::nullopt;
}

Fate fate_of_exit(std::string_view container, const api::ContainerPhase& end) {
  if (end.reason == "OOMKilled") {
    return {Fate::Kind::failed, "OutOfMemory",
            fmt::format("the container {} ran out of memory", container)};
  }
  const auto ending = api::parse_eval_ending(end.message);
  if (ending && !ending->interrupted && !ending->succeeded)
    return {Fate::Kind::failed, "EvaluationFailed", ending->message};
  if (was_signalled(end)) {
    return {Fate::Kind::lost, "PodLost",
            with_detail(
                fmt::format("the container {} was stopped with code {}", container, end.exit_code),
                ending ? "" : end.message)};
  }
  return {Fate::Kind::failed, "ContainerFailed",
          with_detail(fmt::format("the container {} exited with code {} ({})", container,
                                  end.exit_code, end.reason),
                      end.message)};
}

Fate fate_of_failed_start(const Pod& pod) {
  // Sidecars are listed too, and are signalled once the pod has failed.
  const ContainerStatus* culprit = nullptr;
  for (const ContainerStatus& each : pod.status.init_container_statuses) {
    const auto& end = each.state.terminated;
    if (!end || end->exit_code == 0) continue;
    if (!was_signalled(*end)) return fate_of_exit(each.name, *end);
    if (culprit == nullptr) culprit = &each;
  }
  if (culprit != nullptr)
    return fate_of_exit(culprit->name, culprit->state.terminated.value_or(api::ContainerPhase()));
  return {Fate::Kind::lost, "PodLost",
          with_detail("it ended before the harness did", pod.status.message)};
}

std::optional<Fate> trouble_in(const std::vector<ContainerStatus>& containers) {
  for (const ContainerStatus& each : containers) {
    const auto& wait = each.state.waiting;
    if (!wait || wait->reason.empty() || wait->reason == "PodInitializing" ||
        wait->reason == "ContainerCreating")
      continue;
    const bool is_final = wait->reason == "InvalidImageName";
    return Fate{
        is_final ? Fate::Kind::failed : Fate::Kind::stalled, "CannotStart",
        with_detail(fmt::format("the container {} cannot start ({})", each.name, wait->reason),
                    wait->message)};
  }
  return std::nullopt;
}

Fate fate_before_start(const Pod& pod) {
  if (auto trouble = trouble_in(pod.status.init_container_statuses)) return *trouble;
  if (auto trouble = trouble_in(pod.status.container_statuses)) return *trouble;
  const kube::Condition* placed = kube::find_condition(pod.status.conditions, "PodScheduled");
  if (placed == nullptr || placed->status == "True") {
    // A kubelet mounts the volumes before it starts anything, and tells of failure only in Events.
    const auto& inits = pod.status.init_container_statuses;
    const bool is_mounting = pod.status.start_time && !inits.empty() && inits.front().state.waiting;
    return {is_mounting ? Fate::Kind::stranded : Fate::Kind::starting, "Starting",
            "the pod is starting"};
  }
  // The scheduler's wordings, old and new.
  const bool is_stranded = placed->message.contains("volume node affinity conflict") ||
                           placed->message.contains("PersistentVolume's node affinity") ||
                           placed->message.contains("unbound immediate PersistentVolumeClaims") ||
                           placed->message.contains("VolumeBinding");
  return {is_stranded ? Fate::Kind::stranded : Fate::Kind::starting, "Unschedulable",
          with_detail("the pod waits for a node", placed->message)};
}

}  // namespace

const api::ContainerState& main_state(const Pod& pod) {
  static const api::ContainerState unknown;
  const auto& all = pod.status.container_statuses;
  const auto found = std::ranges::find(all, main_container, &ContainerStatus::name);
  return found == all.end() ? unknown : found->state;
}

Fate fate_of(const Pod& pod) {
  const api::ContainerState& main = main_state(pod);
  if (main.terminated && main.terminated->exit_code == 0) {
    const auto ending = api::parse_eval_ending(main.terminated->message);
    return {Fate::Kind::succeeded, "Succeeded", "job completed", ending ? ending->scores : ""};
  }
  if (pod.status.reason == "DeadlineExceeded")
    return {Fate::Kind::failed, "TimedOut", with_detail("the pod timed out", pod.status.message)};
  if (auto why = disruption_of(pod)) return {Fate::Kind::lost, "PodLost", std::move(*why)};
  if (main.terminated) return fate_of_exit(main_container, *main.terminated);
  if (pod.has_ended()) return fate_of_failed_start(pod);
  if (main.running) return {Fate::Kind::running, "Running", "the harness is starting"};
  return fate_before_start(pod);
}

}  // namespace drover::evaluation
