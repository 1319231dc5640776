#include "models/lane.h"

#include <algorithm>

#include <boost/json/serialize.hpp>

#include "kube/json_text.h"
#include "workload/json_edit.h"
#include "workload/marks.h"

namespace drover::models {
namespace {

// A StatefulSet adds a group's index and a hash to this, and the whole must fit a label.
constexpr std::size_t longest_set_name = 47;

struct SetbackRecord {
  std::int32_t version = 1;
  std::map<std::string, Setback, std::less<>> workloads;
};
BOOST_DESCRIBE_STRUCT(SetbackRecord, (), (version, workloads))

bool is_of_its_kind(const Child& workload, const Lane& lane) {
  return (workload.resource == kinds::leader_worker_set) == lane.multi_host;
}

bool shares_a_flavor(const Child& workload, const Lane& lane) {
  return std::ranges::any_of(workload::recorded_flavors(workload.metadata), [&](const auto& had) {
    return std::ranges::contains(lane.tier->flavors, had.name, &api::Flavor::name);
  });
}

template <class Predicate>
void take_workload(Lane& lane, Children& left, Predicate suits) {
  const auto found = std::ranges::find_if(
      left, [&](const auto& each) { return is_of_its_kind(*each, lane) && suits(*each); });
  if (found == left.end()) return;
  lane.workload = *found;
  lane.name = lane.workload->metadata.name;
  left.erase(found);
}

std::string free_name(const std::string& service, const Lane& lane,
                      const std::vector<Lane>& lanes) {
  const std::size_t limit = lane.multi_host ? longest_set_name : 63;
  const std::string flavor = lane.tier->flavors.empty() ? "any" : lane.tier->flavors.front().name;
  std::string name = lane.multi_host ? child_name(service, "", limit) : service;
  if (&lane != &lanes.front()) name = child_name(service, flavor, limit);
  for (int attempt = 1; std::ranges::contains(lanes, name, &Lane::name); ++attempt)
    name =
        child_name(service, attempt == 1 ? flavor : fmt::format("{}-{}", flavor, attempt), limit);
  return name;
}

// What the pods of a replica ask of their nodes.
struct Placement {
  std::string rules;  // A digest of all but their requests.
  std::vector<api::ResourceList> requests;
};
BOOST_DESCRIBE_STRUCT(Placement, (), (rules, requests))

std::string placement_of(const workload::Tier& tier) {
  Placement placement;
  boost::json::array rules;
  for (const boost::json::object* pod : {&tier.worker, tier.leader ? &*tier.leader : nullptr}) {
    if (pod == nullptr) continue;
    api::SchedulingSpec spec = kube::decode<api::SchedulingTemplate>(*pod).value().spec;
    placement.requests.push_back(spec.requests());
    spec.containers = spec.init_containers = {};
    spec.resources = {};
    spec.scheduling_gates.clear();
    rules.push_back(kube::encode(spec));
  }
  placement.rules = digest_of(rules);
  return boost::json::serialize(kube::encode(placement));
}

bool is_within(const api::ResourceList& wanted, const api::ResourceList& had) {
  return std::ranges::all_of(wanted, [&](const auto& each) {
    const auto found = had.find(each.first);
    return each.second <= (found == had.end() ? Quantity() : found->second);
  });
}

void stamp_pods(Lane& lane) {
  workload::Tier& tier = *lane.tier;
  lane.revision = revision_of(tier);
  lane.placement = placement_of(tier);
  for (boost::json::object* pod : {&tier.worker, tier.leader ? &*tier.leader : nullptr}) {
    if (pod == nullptr) continue;
    boost::json::object& metadata = workload::object_in(*pod, "metadata");
    workload::object_in(metadata, "labels")[workload::marks::workload] = lane.name;
    workload::object_in(metadata, "annotations")[revision_key] = lane.revision;
    workload::object_in(metadata, "annotations")[placement_key] = lane.placement;
  }
}

}  // namespace

std::string revision_of(const workload::Tier& tier) {
  return digest_of(boost::json::array{tier.worker, tier.leader.value_or(tier.worker)});
}

bool Lane::fits_in_place_of(const Replica& replica) const {
  if (replica.placement == placement) return true;
  const auto read = [](const std::string& text) {
    return kube::parse_json(text).and_then(kube::decode<Placement>).value_or(Placement());
  };
  const Placement wanted = read(placement);
  const Placement had = read(replica.placement);
  return wanted.rules == had.rules && std::ranges::equal(wanted.requests, had.requests, is_within);
}

std::int32_t Lane::serving() const {
  const auto found = std::ranges::count(replicas, Replica::State::serving, &Replica::state);
  return std::min(count, static_cast<std::int32_t>(found));
}

std::int32_t Lane::stranded() const {
  std::int32_t hopeful = 0;
  std::int32_t failed = 0;
  for (const Replica& replica : replicas) {
    if (replica.state != Replica::State::unplaceable) {
      ++hopeful;
    } else if (replica.group < count) {
      ++failed;
    }
  }
  return std::clamp(count - hopeful, 0, failed);
}

std::vector<Lane> lanes_for(const kube::ObjectMeta& service, std::vector<workload::Tier> tiers,
                            Children workloads) {
  std::vector<Lane> lanes;
  for (workload::Tier& tier : tiers) {
    const bool multi_host = tier.leader.has_value();
    Lane& lane = lanes.emplace_back(Lane{.multi_host = multi_host, .tier = std::move(tier)});
    take_workload(lane, workloads, [&](const Child& each) { return shares_a_flavor(each, lane); });
  }
  const SetbackRecord record = kube::parse_json(kube::value_of(service.annotations, setbacks_key))
                                   .and_then(kube::decode<SetbackRecord>)
                                   .value_or(SetbackRecord());
  for (Lane& lane : lanes) {
    if (!lane.workload) {
      lane.name = free_name(service.name, lane, lanes);
      take_workload(lane, workloads,
                    [&](const Child& each) { return each.metadata.name == lane.name; });
    }
    stamp_pods(lane);
    const auto stored = record.workloads.find(lane.name);
    if (stored != record.workloads.end() && stored->second.placement == lane.placement)
      lane.setback = stored->second;
  }
  for (const auto& unneeded : workloads) {
    lanes.push_back({.name = unneeded->metadata.name,
                     .multi_host = unneeded->resource == kinds::leader_worker_set,
                     .workload = unneeded});
  }
  for (Lane& lane : lanes) {
    if (!lane.workload) continue;
    lane.count = lane.workload->replicas;
    lane.in_place = !lane.workload->spares_no_replica;
  }
  return lanes;
}

std::string setback_record(const std::vector<Lane>& lanes) {
  SetbackRecord record;
  for (const Lane& lane : lanes) {
    if (lane.setback) record.workloads.emplace(lane.name, *lane.setback);
  }
  return record.workloads.empty() ? "" : boost::json::serialize(kube::encode(record));
}

}  // namespace drover::models
