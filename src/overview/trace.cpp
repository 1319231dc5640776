#include "overview/trace.h"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

namespace drover::overview {
namespace {

// How long a controller that runs may take to write a first status.
constexpr Duration silence_is_odd = 15s;

struct Symptom {
  std::string_view words;
  std::string_view reason;
};

// The first that matches counts. The scheduler names every node's fault, and a lack of room is that
// of the nodes that come nearest.
constexpr auto room_symptoms = std::to_array<Symptom>({
    {"was refused", "ClaimRefused"},
    {"gave a machine that", "BadMachine"},
    {" is unavailable: ", "SoldOut"},
    {"would pass its limit", "PoolLimit"},
    {"no NodePool to buy from", "NoNodePool"},
    {"no pool offers", "NoMachineFits"},
    {"on offer", "NoMachineFits"},
    {"no machine that suits it", "NoMachineFits"},
    {"catalogue", "NoMachineFits"},
    {"does not tolerate", "UntoleratedTaint"},
    {"persistentvolumeclaim", "VolumeMissing"},
    {"PersistentVolumeClaim", "VolumeMissing"},
    {"Insufficient nvidia.com/", "NoFreeGPU"},
    {"Insufficient amd.com/", "NoFreeGPU"},
    {"Insufficient ", "NoRoom"},
    {"Too many pods", "NoRoom"},
    {"were unschedulable", "NodeCordoned"},
    {"untolerated taint", "UntoleratedTaint"},
    {"node affinity/selector", "NoMatchingNode"},
});

int rank_for_requests(State state) {
  constexpr std::array best_first{State::serving,  State::degraded, State::asleep, State::running,
                                  State::starting, State::failing,  State::done,   State::stopped};
  return static_cast<int>(std::ranges::find(best_first, state) - best_first.begin());
}

}  // namespace

Finding through(std::string_view kind, const kube::ObjectMeta& object, std::string note,
                Finding rest) {
  rest.chain.insert(rest.chain.begin(),
                    {std::string(kind), object.ns, object.name, std::move(note)});
  return rest;
}

Finding no_controller(const Index& index, std::string_view component) {
  const std::string_view runs_in = component == "gates" ? "evaluation" : component;
  const kube::Lease* lease = index.leaders.one("", component);
  std::string note = "it has never run here";
  if (!index.knows_leases) {
    note = "it has written no status";
  } else if (lease != nullptr && lease->spec.holder_identity.empty()) {
    note = "it was stopped";
  } else if (lease != nullptr) {
    note = fmt::format("its leader {} no longer renews its Lease", lease->spec.holder_identity);
  }
  return {.state = State::failing,
          .reason = "NoController",
          .message = fmt::format("no Drover runs the component {}", runs_in),
          .chain = {{"Controller", "", std::string(runs_in), std::move(note)}}};
}

bool is_neglected(const Index& index, const kube::ObjectMeta& object, std::string_view component,
                  bool has_status) {
  if (index.knows_leases) return index.lacks_controller(component);
  return !has_status && index.age_of(object) > silence_is_odd;
}

Finding trace_deletion(const Index& index, const kube::ObjectMeta& object,
                       std::string_view component) {
  if (index.lacks_controller(component)) {
    Finding stuck = no_controller(index, component);
    stuck.message = "its deletion cannot end, since " + stuck.message;
    return stuck;
  }
  return {
      State::stopped, "Deleting",
      fmt::format("it is being deleted{}{}", object.finalizers.empty() ? "" : ", and waits for ",
                  fmt::join(object.finalizers, ", "))};
}

Finding lack_of_room(std::string message) {
  const auto* symptom = std::ranges::find_if(
      room_symptoms, [&](const Symptom& each) { return message.contains(each.words); });
  return {State::failing,
          std::string(symptom != room_symptoms.end() ? symptom->reason : "Unschedulable"),
          std::move(message)};
}

Finding refusal(std::string message) {
  const char* reason = "Refused";
  if (message.contains("exceeded quota") || message.contains("failed quota"))
    reason = "QuotaExceeded";
  if (message.contains("violates PodSecurity")) reason = "PodSecurity";
  return {State::failing, reason, std::move(message)};
}

bool is_better(const Finding& a, const Finding& b) {
  return rank_for_requests(a.state) < rank_for_requests(b.state);
}

}  // namespace drover::overview
