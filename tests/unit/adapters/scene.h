#pragma once

#include <fmt/ranges.h>

#include "adapters/plan.h"
#include "tests/support/check.h"

namespace drover::adapters {

inline const Instant scene_start = Instant() + 1h;

// A Ready pod whose engine serves `base` and lists adapters, each with its path.
inline HostState pod(std::string name, const std::map<std::string, std::string>& adapters = {}) {
  HostState host{.pod = std::move(name),
                 .ready = true,
                 .contact = HostState::Contact::answering,
                 .ever_listed = true,
                 .inventory = {.base_models = {"base"}}};
  for (const auto& [adapter, root] : adapters) host.inventory.adapters[adapter] = {root, "base"};
  return host;
}

template <class Change>
HostState with(HostState host, const Change& change) {
  change(host);
  return host;
}

// The adapter `sql` at /v1, which the controller has met before, and the pods that it selects.
class Scene {
 public:
  explicit Scene(std::vector<HostState> pods) : hosts(std::move(pods)) {
    adapter.metadata = {.name = "sql", .ns = "team", .uid = "u", .generation = 1};
    adapter.metadata.finalizers.emplace_back(finalizer);
    adapter.spec.pod_selector.emplace();
    adapter.spec.artifact_url = "/v1";
    store({.url = "/v1"});
  }

  void store(const api::ServingRecord& record) {
    adapter.metadata.annotations[api::serving_key] = record.text();
  }

  template <class Change>
  Scene spec(const Change& change) && {
    change(adapter.spec);
    return std::move(*this);
  }
  Scene replicas(std::int32_t count) && {
    adapter.spec.replicas = count;
    return std::move(*this);
  }
  Scene url(std::string text) && {
    adapter.spec.artifact_url = std::move(text);
    return std::move(*this);
  }
  Scene record(const api::ServingRecord& stored) && {
    store(stored);
    return std::move(*this);
  }
  Scene running(std::vector<std::string> instances) && {
    adapter.status.instances = std::move(instances);
    adapter.status.conditions.push_back({.type = "Bound", .status = "True"});
    return std::move(*this);
  }
  Scene on_demand(routing::Demand requests) && {
    adapter.metadata.annotations[api::on_demand_key] = "true";
    demand = requests;
    return std::move(*this);
  }
  Scene victim(const std::string& pod, Victim best) && {
    victims[pod] = std::move(best);
    return std::move(*this);
  }
  Scene waited(Duration time) && {
    wanting_room_since = now - time;
    return std::move(*this);
  }
  Scene unselected(std::string pod) && {
    strangers.insert(std::move(pod));
    return std::move(*this);
  }
  Scene deleted(Duration ago) && {
    adapter.metadata.deletion_timestamp = WallTime();
    deleting_since = now - ago;
    return std::move(*this);
  }

  Plan planned() const {
    Observed seen{.adapter = &adapter,
                  .wish = read_wish(adapter, Scheduler::least_adapters),
                  .record = api::ServingRecord::of(adapter),
                  .demand = demand,
                  .now = now,
                  .wanting_room_since = wanting_room_since,
                  .deleting_since = deleting_since};
    for (const HostState& host : hosts) {
      PodView& view = seen.pods.emplace_back(&host, !strangers.contains(host.pod));
      if (victims.contains(host.pod)) view.victim = victims.at(host.pod);
    }
    return plan(seen);
  }

  api::ModelAdapter adapter;
  std::vector<HostState> hosts;
  std::set<std::string> strangers;
  std::map<std::string, Victim> victims;
  routing::Demand demand;
  Instant now = scene_start;
  Instant wanting_room_since = never;
  Instant deleting_since = never;
};

// Such as "unload sql@a; load sql@b; Scheduled Loading []".
inline std::string told(const Plan& todo) {
  std::vector<std::string> parts;
  parts.reserve(todo.removals.size() + todo.loads.size());
  for (const Removal& each : todo.removals)
    parts.push_back(fmt::format("unload {}@{}", each.name, each.pod));
  for (const Load& each : todo.loads) {
    parts.push_back(fmt::format("load {}@{}{}{}", each.weights.name, each.pod,
                                each.victim.empty() ? "" : " for ", each.victim));
  }
  if (const auto& status = todo.status) {
    parts.push_back(fmt::format("{} {} [{}]", status->phase,
                                kube::find_condition(status->conditions, "Ready")->reason,
                                fmt::join(status->instances, ",")));
  }
  if (todo.record) parts.push_back("record " + todo.record->loaded_name("sql"));
  if (todo.release) parts.emplace_back("release");
  return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace drover::adapters
