#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/allocation.h"
#include "models/status.h"

// What to write for a Playground and for a Service. Both are pure.
namespace drover::models {

struct PlaygroundPlan {
  Problem problem;  // With one, nothing is written but status.
  std::vector<Desired> objects;
  std::vector<kube::Ref> removals;
};

// `runtime` and `autoscaler` may be null.
PlaygroundPlan plan_playground(const api::Playground& playground,
                               const workload::ModelFinder& models,
                               const api::BackendRuntime* runtime, const Child* autoscaler);

struct ServiceSeen {
  std::shared_ptr<const api::InferenceService> service;
  workload::ModelFinder models;
  NodeLabels nodes;
  Children children;
  Pods pods;
  std::map<std::string, WallTime> room_freed;  // By workload.
  std::map<std::string, workload::Objection>
      failed_starts;  // Of providers, by their requesters' UIDs.
  bool has_leader_worker_set = false;
  workload::Site site;
  Duration flavor_deadline{};
  WallTime now;
};

struct Resize {
  kube::Ref workload;
  std::int32_t replicas = 0;
};

// Its writes are in the order in which they must be made.
struct ServicePlan {
  Problem problem;  // With one, nothing is written but status, and steps to and from zero.
  std::optional<std::string> setbacks;
  std::vector<PodMark> marks;
  std::vector<Desired> objects;
  std::vector<Resize> resizes;
  std::vector<kube::Ref> removals;
  std::vector<kube::Ref> dismissals;  // Sleepers, which go only if they have not changed.

  std::vector<Lane> lanes;
  std::optional<WallTime> look_again;
};

bool is_of_a_playground(const api::InferenceService& service);

ServicePlan plan_service(const ServiceSeen& seen);

}  // namespace drover::models
