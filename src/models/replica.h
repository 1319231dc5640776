#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "models/pod.h"
#include "workload/objection.h"

namespace drover::models {

// Annotations of ours on pods: a digest of the template, and what it asks of a node.
inline constexpr std::string_view revision_key = "drover.dev/revision";
inline constexpr std::string_view placement_key = "drover.dev/placement";

// One pod, or one group of a LeaderWorkerSet.
struct Replica {
  enum class State : std::uint8_t { unplaceable, waiting, starting, serving };

  bool has_machines() const { return state >= State::starting; }

  kube::Ref pod;           // Its leader.
  std::int32_t group = 0;  // Its index in a LeaderWorkerSet.
  State state = State::serving;
  std::string revision;
  std::string placement;
  WallTime created;
  std::optional<WallTime> overdue_at;  // When it will stop waiting.
  std::string why;                     // It has no machine.
  std::string move;
  std::string model;
  std::string flavor;  // "" until that is known.
  std::optional<workload::Objection> trouble;
};

struct Patience {
  WallTime now;
  Duration deadline{};
  bool managed = false;  // Then only `capacity` says that a replica has no place.
  WallTime room_freed;   // When a pod of the workload last left a node.
};

using Pods = std::vector<std::shared_ptr<const Pod>>;
using NodeLabels = std::function<const kube::Labels*(const std::string& node)>;

std::optional<workload::Objection> container_trouble(const ContainerStatus& container,
                                                     const Pod& pod);
std::optional<workload::Objection> trouble_with(const Pod& pod);

// From the pods of one workload, by group and then by name.
std::vector<Replica> replicas_of(const Pods& pods, const Patience& patience,
                                 const NodeLabels& labels_of);

}  // namespace drover::models
