#include "local/provider/market.h"

#include <algorithm>
#include <set>

#include "api/node_labels.h"

namespace drover::provider {
namespace {

// Other keys are the user's, and say nothing about which machine to take.
std::set<std::string_view> keys_in(const capacity::Catalog& catalog) {
  std::set<std::string_view> keys;
  for (const capacity::InstanceType& type : catalog) {
    for (const capacity::Offering& offering : type.offerings) {
      for (const auto& label : offering.labels) keys.insert(label.first);
    }
  }
  return keys;
}

// The claim's labels bind too, so that a launch which is repeated gives the same machine.
bool meets(const kube::Labels& offered, const api::NodeClaim& claim,
           const std::set<std::string_view>& known_keys) {
  const auto is_met = [&](const api::NodeRequirement& requirement) {
    return !known_keys.contains(requirement.key) || requirement.matches(offered);
  };
  const auto agrees = [&](const auto& label) {
    const auto claimed = claim.metadata.labels.find(label.first);
    return claimed == claim.metadata.labels.end() || claimed->second == label.second;
  };
  return std::ranges::all_of(claim.spec.requirements, is_met) &&
         std::ranges::all_of(offered, agrees);
}

bool has_room(const capacity::InstanceType& type, const api::ResourceList& requests) {
  return std::ranges::all_of(requests, [&](const auto& request) {
    const auto room = type.allocatable.find(request.first);
    return request.second <= (room == type.allocatable.end() ? Quantity() : room->second);
  });
}

// Empty if it can be had.
std::string shortage_of(const capacity::Offering& offering, std::span<const Fault> faults,
                        std::span<const kube::Labels> running) {
  if (!offering.unavailable.empty()) return "is not available";
  for (const Fault& fault : faults) {
    if (!fault.applies_to(offering.labels)) continue;
    if (fault.sold_out) return "is sold out";
    const auto counts = [&](const kube::Labels& machine) { return fault.applies_to(machine); };
    if (fault.quota && std::ranges::count_if(running, counts) >= *fault.quota)
      return fmt::format("would exceed a quota of {}", *fault.quota);
  }
  return "";
}

struct Candidate {
  const capacity::InstanceType* type;
  const capacity::Offering* offering;
};

Instance instance_from(const Candidate& chosen, std::span<const Fault> faults) {
  Instance instance{chosen.offering->labels, chosen.type->capacity, chosen.type->allocatable};
  const Fault fault = faults_of(instance.labels, faults);
  for (auto& [name, room] : instance.allocatable) {
    const auto lost = fault.overhead.find(name);
    if (lost != fault.overhead.end()) room = std::clamp(room - lost->second, Quantity(), room);
  }
  return instance;
}

}  // namespace

Result<Instance> choose_instance(const api::NodeClaim& claim, const capacity::Catalog& catalog,
                                 std::span<const Fault> faults,
                                 std::span<const kube::Labels> running) {
  const std::set<std::string_view> known_keys = keys_in(catalog);
  std::vector<Candidate> candidates;
  for (const capacity::InstanceType& type : catalog) {
    if (!has_room(type, claim.spec.resources.requests)) continue;
    for (const capacity::Offering& offering : type.offerings) {
      if (meets(offering.labels, claim, known_keys)) candidates.push_back({&type, &offering});
    }
  }
  if (candidates.empty()) return fail("no simulated machine meets its requirements and requests");

  std::ranges::stable_sort(candidates, {}, [](const auto& each) { return each.offering->price; });
  for (const Candidate& candidate : candidates) {
    if (shortage_of(*candidate.offering, faults, running).empty())
      return instance_from(candidate, faults);
  }
  const auto& [type, offering] = candidates.front();
  return fail("simulated {} {} in {} {}",
              kube::value_of(offering->labels, api::node_label::capacity_type), type->name,
              kube::value_of(offering->labels, api::node_label::zone),
              shortage_of(*offering, faults, running));
}

}  // namespace drover::provider
