#include "local/pod_status.h"

#include <ranges>

#include <fmt/ranges.h>

namespace drover::local {
namespace {

using Names = std::vector<std::string_view>;

bool has_run(const ContainerStatus& status) {
  return !status.state.waiting || status.last_state.terminated;
}

bool has_succeeded(const ContainerStatus& status) {
  return status.state.terminated && status.state.terminated->exit_code == 0;
}

Terminated lost(std::string message) {
  return {.exit_code = 137, .reason = "ContainerStatusUnknown", .message = std::move(message)};
}

ContainerStatus final_status(ContainerStatus status) {
  if (status.state.terminated) return status;
  status.state = status.last_state.terminated
                     ? std::exchange(status.last_state, {})
                     : ContainerState{.terminated = lost("the pod ended before the container ran")};
  return status;
}

// None once a main container has run, since a sidecar that restarts later undoes nothing.
Names incomplete_init_containers(const Pod& pod, const PodFacts& facts) {
  Names names;
  const auto was_started = [](const ContainerStatus& status) {
    return !status.container_id.empty();
  };
  if (std::ranges::any_of(facts.containers, was_started)) return names;
  for (const auto& [spec, status] :
       std::views::zip(pod.spec.init_containers, facts.init_containers)) {
    const bool done = role_of_init(spec) == Role::sidecar ? status.started : has_succeeded(status);
    if (!done) names.emplace_back(status.name);
  }
  return names;
}

Names unready_containers(const Pod& pod, const PodFacts& facts) {
  Names names;
  for (const auto& [spec, status] :
       std::views::zip(pod.spec.init_containers, facts.init_containers)) {
    if (role_of_init(spec) == Role::sidecar && !status.ready) names.emplace_back(status.name);
  }
  for (const ContainerStatus& status : facts.containers) {
    if (!status.ready) names.emplace_back(status.name);
  }
  return names;
}

Names closed_gates(const Pod& pod) {
  Names names;
  for (const ReadinessGate& gate : pod.spec.readiness_gates) {
    if (!kube::is_true(pod.status.conditions, gate.condition_type)) {
      names.emplace_back(gate.condition_type);
    }
  }
  return names;
}

// True unless something is in the way.
kube::Condition unless(const Names& obstacles, std::string type, std::string reason,
                       std::string_view what) {
  if (obstacles.empty()) return {.type = std::move(type), .status = "True"};
  return {.type = std::move(type),
          .status = "False",
          .reason = std::move(reason),
          .message = fmt::format("{}: {}", what, fmt::join(obstacles, ", "))};
}

std::string phase_of(const PodFacts& facts) {
  if (!facts.over) return std::ranges::all_of(facts.containers, has_run) ? "Running" : "Pending";
  const bool succeeded =
      !facts.past_deadline && std::ranges::all_of(facts.containers, has_succeeded);
  return succeeded ? "Succeeded" : "Failed";
}

kube::Conditions conditions_of(const Pod& pod, const PodFacts& facts, std::string_view phase) {
  kube::Condition containers = unless(unready_containers(pod, facts), "ContainersReady",
                                      "ContainersNotReady", "containers that are not ready");
  if (facts.over) {
    containers = {.type = containers.type,
                  .status = "False",
                  .reason = phase == "Succeeded" ? "PodCompleted" : "PodFailed"};
  }
  kube::Condition ready = containers.status == "True"
                              ? unless(closed_gates(pod), "", "ReadinessGatesNotReady",
                                       "readiness gates that are not true")
                              : containers;
  ready.type = "Ready";
  return {unless(incomplete_init_containers(pod, facts), "Initialized", "ContainersNotInitialized",
                 "init containers that are not done"),
          std::move(containers), std::move(ready)};
}

}  // namespace

bool should_restart(std::string_view pod_policy, Role role, std::int32_t exit_code) {
  if (role == Role::sidecar) return true;
  if (pod_policy == "Never") return false;
  return exit_code != 0 || (pod_policy == "Always" && role == Role::main);
}

ContainerStatus inherited_status(const Pod& pod, const Container& container, WallTime time) {
  ContainerStatus status{.name = container.name, .image = container.image};
  status.state.waiting =
      Waiting{.reason = pod.spec.init_containers.empty() ? "ContainerCreating" : "PodInitializing"};
  for (const auto* stored : {&pod.status.init_container_statuses, &pod.status.container_statuses}) {
    const auto found = std::ranges::find(*stored, container.name, &ContainerStatus::name);
    if (found != stored->end() && found->state != ContainerState()) status = *found;
  }
  if (status.state.running) {
    Terminated ending = lost("the node stopped while the container was running");
    ending.started_at = status.state.running->started_at;
    ending.finished_at = time;
    status.state = {.terminated = std::move(ending)};
    status.started = status.ready = false;
  }
  return status;
}

PodFacts final_facts(const Pod& pod, PodFacts facts) {
  const bool is_initialized = incomplete_init_containers(pod, facts).empty();
  for (auto* statuses : {&facts.init_containers, &facts.containers}) {
    for (ContainerStatus& each : *statuses) {
      if (is_initialized || has_run(each)) each = final_status(std::move(each));
    }
  }
  facts.over = true;
  return facts;
}

PodStatus pod_status(const Pod& pod, const PodFacts& facts, const PodStatus& before,
                     WallTime time) {
  PodStatus status{.observed_generation = pod.metadata.generation,
                   .phase = phase_of(facts),
                   .host_ip = node_ip,
                   .host_ips = {{node_ip}},
                   .pod_ip = facts.ip,
                   .pod_ips = {{facts.ip}},
                   .start_time = before.start_time.value_or(time),
                   .init_container_statuses = facts.init_containers,
                   .container_statuses = facts.containers};
  if (facts.past_deadline) {
    status.reason = "DeadlineExceeded";
    status.message = "the pod ran for longer than its activeDeadlineSeconds";
  }
  status.conditions = conditions_of(pod, facts, status.phase);
  for (kube::Condition& condition : status.conditions) {
    const kube::Condition* last = kube::find_condition(before.conditions, condition.type);
    const bool holds_still = last != nullptr && last->status == condition.status;
    condition.last_transition_time = holds_still ? last->last_transition_time : time;
    condition.observed_generation = pod.metadata.generation;
  }
  return status;
}

bool is_reported(const PodStatus& ours, PodStatus stored) {
  const auto is_stored = [&](const kube::Condition& condition) {
    return std::ranges::contains(stored.conditions, condition);
  };
  if (!std::ranges::all_of(ours.conditions, is_stored)) return false;
  stored.conditions = ours.conditions;
  return ours == stored;
}

}  // namespace drover::local
