#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "adapters/host_state.h"
#include "adapters/wish.h"
#include "api/adapter_record.h"
#include "routing/booking.h"

namespace drover::adapters {

// An on-demand adapter that could give up its slot.
struct Victim {
  std::string name;
  bool spare = false;  // Its other replicas are enough for its traffic.
  std::uint32_t requests = 0;
  Instant last_used;  // Or when it was loaded, if it has requests.

  bool is_needed() const { return !spare && requests > 0; }
  auto order() const { return std::tuple(!spare, requests, last_used); }  // The least goes first.
};

struct PodView {
  const HostState* host = nullptr;
  bool selected = false;
  std::optional<Victim> victim;  // Its best, if it is full.

  bool is_candidate() const { return selected && host->ready; }
};

// Everything that the plan for one adapter depends on. It points into caches, so it must not be
// kept across a suspension.
struct Observed {
  const api::ModelAdapter* adapter = nullptr;
  Result<Wish> wish;
  std::optional<api::ServingRecord> record;  // As last seen: `kubectl replace` drops it.
  std::vector<PodView> pods;                 // Those that concern it, by name.
  routing::Demand demand;
  std::optional<Trouble> service_trouble;

  Instant now;
  WallTime wall_time;
  Instant wanting_room_since = never;
  Instant deleting_since = never;
  std::uint64_t dice = 0;
};

// Tells one spec of one object from all others.
inline std::string edition_of(const api::ModelAdapter& adapter) {
  return fmt::format("{}/{}", adapter.metadata.uid, adapter.metadata.generation);
}

// One artifact under one name.
struct Weights {
  std::string name;
  artifacts::Source source;
  std::string digest;
  std::uint32_t rank = 0;  // 0 if it is unknown.
  bool is_served = false;  // The status speaks of these.
};

}  // namespace drover::adapters
