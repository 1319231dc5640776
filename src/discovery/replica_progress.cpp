#include "discovery/replica_progress.h"

#include <algorithm>
#include <ranges>

namespace drover::discovery {

DrainProgress::DrainProgress(kube::Store<api::Pod>& pods, routing::Balancer& balancer,
                             std::function<void()> changed)
    : balancer_(&balancer), changed_(std::move(changed)) {
  subscription_ = pods.on_change([this](const auto& before, const auto& after) {
    const kube::Key pod = kube::key_of(after ? *after : *before);
    const bool had_any = asked_.erase(pod) > 0;
    std::vector<Drain> drains = after ? drains_of(after->metadata) : std::vector<Drain>();
    if (had_any || !drains.empty()) changed_();
    if (!drains.empty()) asked_[pod] = std::move(drains);
  });
}

void DrainProgress::track(const routing::RouteTable& table) {
  std::set<const routing::Endpoint*> listed;
  std::multimap<std::string, Tracked> tracked;
  for (const auto& endpoint : table.endpoints) {
    listed.insert(endpoint.get());
    tracked.emplace(endpoint->name(), Tracked{endpoint});
  }
  for (const auto& [pod, earlier] : endpoints_) {
    const auto alive = earlier.endpoint.lock();
    if (alive && !listed.contains(alive.get())) tracked.emplace(pod, Tracked{alive, false});
  }
  endpoints_ = std::move(tracked);
  if (!asked_.empty()) changed_();
}

// The ban and the count are read under one lock, so no request can slip in between.
bool DrainProgress::is_clear(const Tracked& tracked, const Drain& drain) {
  const auto endpoint = tracked.endpoint.lock();
  if (!endpoint) return true;
  if (!tracked.listed) {  // Nothing else describes it now, and a worker may have an older table.
    auto facts = balancer_->with_state(*endpoint, [](const auto& state) { return state.facts; });
    if (!std::exchange(facts.drained, true)) balancer_->describe(*endpoint, std::move(facts));
  }
  return balancer_->with_state(*endpoint, [&](const routing::EndpointState& state) {
    if (drain.models.empty()) return state.facts.drained && state.held() == 0;
    return std::ranges::all_of(drain.models, [&](const std::string& model) {
      return (state.facts.drained || std::ranges::contains(state.facts.drained_models, model)) &&
             state.in_flight_for(routing::hash_bytes(model)) == 0;
    });
  });
}

std::set<std::string> DrainProgress::finished() {
  std::set<std::string> done;
  for (const auto& [pod, drains] : asked_) {
    const auto [first, last] = endpoints_.equal_range(pod.text());
    for (const Drain& drain : drains) {
      if (std::all_of(first, last, [&](const auto& each) { return is_clear(each.second, drain); }))
        done.insert(drain_id(pod, drain.token));
    }
  }
  return done;
}

bool DrainProgress::knows_drains_of(const api::Pod& pod) const {
  const auto known = asked_.find(kube::key_of(pod));
  return std::ranges::all_of(drains_of(pod.metadata), [&](const Drain& drain) {
    return known != asked_.end() && std::ranges::contains(known->second, drain);
  });
}

}  // namespace drover::discovery
