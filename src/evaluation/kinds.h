#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/container_status.h"
#include "kube/conditions.h"
#include "kube/meta.h"

// As much of the built-in kinds as this controller reads.
namespace drover::evaluation {

using api::ContainerStatus;

struct PodStatus {
  std::string phase;
  std::string reason;
  std::string message;
  std::optional<WallTime> start_time;
  kube::Conditions conditions;
  std::vector<ContainerStatus> init_container_statuses;
  std::vector<ContainerStatus> container_statuses;
};
BOOST_DESCRIBE_STRUCT(PodStatus, (),
                      (phase, reason, message, start_time, conditions, init_container_statuses,
                       container_statuses))

struct Pod {
  static constexpr kube::Resource resource{"", "v1", "Pod", "pods"};

  // The scheduler then counts its resources as free.
  bool has_ended() const { return status.phase == "Succeeded" || status.phase == "Failed"; }

  kube::ObjectMeta metadata;
  PodStatus status;
};
BOOST_DESCRIBE_STRUCT(Pod, (), (metadata, status))

struct Claim {
  static constexpr kube::Resource resource{"", "v1", "PersistentVolumeClaim",
                                           "persistentvolumeclaims"};
  kube::ObjectMeta metadata;
};
BOOST_DESCRIBE_STRUCT(Claim, (), (metadata))

struct StorageClass {
  static constexpr kube::Resource resource{"storage.k8s.io", "v1", "StorageClass", "storageclasses",
                                           false};
  kube::ObjectMeta metadata;
};
BOOST_DESCRIBE_STRUCT(StorageClass, (), (metadata))

}  // namespace drover::evaluation
