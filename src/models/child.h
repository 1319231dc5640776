#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kube/meta.h"

// The objects that a Playground or a Service owns, as wanted and as seen.
namespace drover::models {

namespace kinds {
inline constexpr kube::Resource deployment{"apps", "v1", "Deployment", "deployments"};
inline constexpr kube::Resource leader_worker_set{"leaderworkerset.x-k8s.io", "v1",
                                                  "LeaderWorkerSet", "leaderworkersets"};
inline constexpr kube::Resource autoscaler{"autoscaling", "v2", "HorizontalPodAutoscaler",
                                           "horizontalpodautoscalers"};
inline constexpr kube::Resource budget{"policy", "v1", "PodDisruptionBudget",
                                       "poddisruptionbudgets"};
}  // namespace kinds

struct Desired {
  kube::Resource resource;
  kube::ObjectMeta metadata;
  boost::json::object spec;
};

struct Child {
  static Result<Child> read(const kube::Resource& resource, const boost::json::value& object);

  kube::Ref ref() const { return {resource, kube::key_of(metadata), metadata.uid}; }

  kube::Resource resource;
  kube::ObjectMeta metadata;
  std::uint64_t edition = 0;  // Changes when its spec does.

  // Of a workload.
  std::int32_t replicas = 0;
  std::int32_t ready = 0;
  bool spares_no_replica = false;  // Its updates keep every replica available.
  std::string revision;            // Of its pod template.
  std::string image;               // Drover's, as that names it.
  std::string refusal;             // Why its pods cannot be created.
};
using Children = std::vector<std::shared_ptr<const Child>>;

// Also if it was left by an earlier owner of that name, or orphaned by one.
bool belongs_to(const kube::ObjectMeta& child, const kube::Ref& owner);

// Of any JSON, and the same in every release: pods are compared by it.
std::string digest_of(const boost::json::value& value);

// NAME-SUFFIX or, if that could not name a Service of `limit` characters, the like with a hash.
std::string child_name(std::string_view name, std::string_view suffix, std::size_t limit = 63);

}  // namespace drover::models
