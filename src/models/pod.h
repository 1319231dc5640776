#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/container_status.h"
#include "api/scheduling.h"
#include "kube/conditions.h"
#include "kube/meta.h"

// As much of our own pods as this controller reads.
namespace drover::models {

using api::ContainerStatus;

struct PodStatus {
  std::string phase;
  std::string reason;
  std::string message;
  kube::Conditions conditions;
  std::vector<ContainerStatus> init_container_statuses;
  std::vector<ContainerStatus> container_statuses;
};
BOOST_DESCRIBE_STRUCT(PodStatus, (),
                      (phase, reason, message, conditions, init_container_statuses,
                       container_statuses))

struct Pod {
  static constexpr kube::Resource resource{"", "v1", "Pod", "pods"};

  bool has_ended() const { return status.phase == "Succeeded" || status.phase == "Failed"; }
  // The half of a sleeping Playground's replica that runs the engine.
  bool is_provider() const;
  bool is_asleep() const;
  void slim();

  kube::ObjectMeta metadata;
  api::SchedulingSpec spec;  // Once it has a node, only that and its priority are kept.
  PodStatus status;
  api::ResourceList requests;  // From `spec`.
};
BOOST_DESCRIBE_STRUCT(Pod, (), (metadata, spec, status))

}  // namespace drover::models
