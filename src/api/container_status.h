#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kube/codec.h"

// What a kubelet reports of a container.
namespace drover::api {

struct ContainerPhase {
  std::string reason;
  std::string message;
  std::int32_t exit_code = 0;
  std::optional<WallTime> started_at;
  std::optional<WallTime> finished_at;
};
BOOST_DESCRIBE_STRUCT(ContainerPhase, (), (reason, message, exit_code, started_at, finished_at))

struct ContainerState {
  std::optional<ContainerPhase> waiting;
  std::optional<ContainerPhase> running;
  std::optional<ContainerPhase> terminated;
};
BOOST_DESCRIBE_STRUCT(ContainerState, (), (waiting, running, terminated))

struct ContainerStatus {
  std::string name;
  std::string image;
  bool ready = false;
  std::int32_t restart_count = 0;
  ContainerState state;
  ContainerState last_state;

  // A kubelet moves an exit to `last_state` only once it goes on to the next run.
  const std::optional<ContainerPhase>& last_exit() const {
    return state.terminated ? state.terminated : last_state.terminated;
  }
};
BOOST_DESCRIBE_STRUCT(ContainerStatus, (), (name, image, ready, restart_count, state, last_state))

}  // namespace drover::api
