#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "local/pod.h"

// What follows from the states of a pod's containers. Nothing here does anything.
namespace drover::local {

enum class Role : std::uint8_t { init, sidecar, main };

inline Role role_of_init(const Container& container) {
  return container.restart_policy == "Always" ? Role::sidecar : Role::init;
}

inline bool has_ended(const PodStatus& status) {
  return status.phase == "Succeeded" || status.phase == "Failed";
}

bool should_restart(std::string_view pod_policy, Role role, std::int32_t exit_code);

// Where a container stands when an agent takes over its pod. One that was running no longer is.
ContainerStatus inherited_status(const Pod& pod, const Container& container, WallTime time);

struct PodFacts {
  std::string ip;
  std::vector<ContainerStatus> init_containers;  // In the spec's order, as are `containers`.
  std::vector<ContainerStatus> containers;
  bool over = false;  // Nothing runs, and nothing will.
  bool past_deadline = false;
};

// Once nothing will run again. As under a kubelet, containers behind an init container that did not
// succeed stay waiting.
PodFacts final_facts(const Pod& pod, PodFacts facts);

// `before` is the previous result, or the stored status. Its times are kept where nothing changed.
PodStatus pod_status(const Pod& pod, const PodFacts& facts, const PodStatus& before, WallTime time);

// Whether `stored` says all that `ours` does. Others may have added conditions.
bool is_reported(const PodStatus& ours, PodStatus stored);

}  // namespace drover::local
