#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/child.h"
#include "models/replica.h"
#include "workload/render.h"

namespace drover::models {

inline constexpr std::string_view setbacks_key = "drover.dev/setbacks";

// A replica had to leave this tier.
struct Setback {
  std::string why;
  WallTime since;
  WallTime until;
  std::int32_t count = 0;  // In a row. 0 once a later replica has found room.
  std::string placement;   // It says nothing of pods that ask for something else.

  bool operator==(const Setback&) const = default;
};
BOOST_DESCRIBE_STRUCT(Setback, (), (why, since, until, count, placement))

// A tier with its workload and its replicas, or a workload that no tier needs any more.
struct Lane {
  std::int32_t serving() const;
  // How many of `count` have no machine and no more patience. An update's extra pod is not one.
  std::int32_t stranded() const;
  bool is_current(const Replica& replica) const { return replica.revision == revision; }
  bool is_updating() const {
    return !std::ranges::all_of(replicas, [this](const Replica& each) { return is_current(each); });
  }
  // Whether a new replica is sure to fit where this one is.
  bool fits_in_place_of(const Replica& replica) const;

  std::string name;
  bool multi_host = false;
  std::optional<workload::Tier> tier;     // With its pods' last labels and annotations.
  std::shared_ptr<const Child> workload;  // Null until it is created.
  std::string revision;
  std::string placement;
  std::vector<Replica> replicas;

  // What `allocate` decides.
  std::int32_t count = 0;
  bool in_place = false;  // Its update stops a pod to make room for the next.
  std::optional<Setback> setback;
};

// What the pods of a lane with this tier will have as `revision_key`.
std::string revision_of(const workload::Tier& tier);

// Tiers first, best first. A workload stays with its flavors when their order changes. Replicas are
// left for the caller to fill in.
std::vector<Lane> lanes_for(const kube::ObjectMeta& service, std::vector<workload::Tier> tiers,
                            Children workloads);

// The value of the annotation, or "" for none.
std::string setback_record(const std::vector<Lane>& lanes);

}  // namespace drover::models
