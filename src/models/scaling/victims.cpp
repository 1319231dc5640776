#include "models/scaling/victims.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "api/node_fit.h"
#include "workload/dual.h"
#include "workload/marks.h"

namespace drover::models::scaling {
namespace {

bool has_room(const api::ResourceList& free, const api::ResourceList& requests) {
  return std::ranges::all_of(requests, [&](const auto& each) {
    return each.second == Quantity() || each.second <= api::amount_of(free, each.first);
  });
}

// Where all that we can see would fit, others' pods are in the way, and any like seat may help.
bool would_help(const Seat& seat, const api::ResourceList& free, const api::ResourceList& wanted) {
  if (has_room(free, wanted)) return has_devices(seat.requests) == has_devices(wanted);
  return std::ranges::any_of(wanted, [&](const auto& each) {
    return each.second > api::amount_of(free, each.first) &&
           api::amount_of(seat.requests, each.first) > Quantity();
  });
}

bool is_over_a_sleeper(const Seat& seat, const Model& waiter) {
  return std::ranges::any_of(waiter.sleepers, [&](const Sleeper& sleeper) {
    const auto is_its = [&](const std::string& gpu) { return sleeper.gpus.contains(gpu); };
    return sleeper.node == seat.node &&
           (sleeper.gpus.empty() || seat.gpus.empty() || std::ranges::any_of(seat.gpus, is_its));
  });
}

// Managed capacity adds the toleration when it lets a pod go.
bool may_run_on(api::SchedulingSpec rules, const api::Node& node) {
  if (!rules.scheduling_gates.empty())
    rules.tolerations.push_back({std::string(workload::marks::reserved), "Exists"});
  return api::node_obstacle(rules, node).empty();
}

}  // namespace

bool has_devices(const api::ResourceList& requests) {
  return std::ranges::any_of(requests, [](const auto& each) {
    return each.first.contains('/') && each.second > Quantity();
  });
}

Room::Room(const Observed& seen, const Histories& histories,
           const std::map<std::string, Instant>& stubborn)
    : histories_(&histories), stubborn_(&stubborn), now_(seen.now) {
  for (auto& [name, machine] : seen.machines()) {
    api::ResourceList free = machine.node->status.allocatable;
    api::add_amounts(free, machine.taken, -1);
    places_.emplace(name, Place{name, std::move(machine), std::move(free)});
  }
  for (const Model& model : seen.models) {
    for (const Seat& seat : model.seats) {
      const auto place = places_.find(seat.node);
      if (place == places_.end()) continue;
      api::add_amounts(place->second.free, seat.requests, -1);
      Place& quota = places_[quota_of(model)];
      quota.name = quota_of(model);
      for (Place* each : {&place->second, &quota})
        each->seats.push_back({&model, &seat, Grounds::later});
    }
  }
}

const api::Node* Room::node(const std::string& name) const {
  const auto found = places_.find(name);
  return found == places_.end() ? nullptr : found->second.machine.node.get();
}

void Room::promise(const std::string& node, const api::ResourceList& requests,
                   const std::set<std::string>& seats) {
  promised_.insert(seats.begin(), seats.end());
  const auto found = places_.find(node);
  if (found == places_.end() || !found->second.machine.node) return;
  Place& place = found->second;
  for (const Victim& each : place.seats) {
    if (seats.contains(each.seat->pod.uid)) api::add_amounts(place.free, each.seat->requests);
  }
  api::add_amounts(place.free, requests, -1);
}

bool Room::is_overbooked(const std::string& node, const api::ResourceList& requests) const {
  if (node.starts_with('/')) return false;
  const auto found = places_.find(node);
  return found == places_.end() || !has_room(found->second.free, requests);
}

std::int32_t Room::kept_by(const Model& model) const {
  const auto kept = std::ranges::count_if(model.seats, [&](const Seat& seat) {
    return seat.is_held() && !promised_.contains(seat.pod.uid);
  });
  return std::min(static_cast<std::int32_t>(kept), model.replicas);
}

std::optional<Grounds> Room::grounds_for(const Victim& holder, const Model& waiter,
                                         const Seat& refused) const {
  const Model& model = *holder.model;
  if (!holder.seat->is_held() || model.replicas == 0) return Grounds::leaving;
  if (model.name == waiter.name || !model.is_ours_to_shrink()) return std::nullopt;
  const History& its = histories_->at(model.key);
  const Duration turn = model.tuning.turn;
  // A second replica, or spare requests, are not worth the place of a model that only pauses.
  if (waiter.held() > 0 || waiter.is_only_spare()) {
    const bool is_cold = !model.is_busy() && now_ >= its.last_used + turn;
    return is_cold ? std::optional(Grounds::idle) : std::nullopt;
  }
  if (!model.is_busy() || model.is_only_spare()) return Grounds::idle;
  if (holder.seat->priority > refused.priority) return std::nullopt;
  if (kept_by(model) > 1) return Grounds::surplus;

  const Instant waiting_since = histories_->at(waiter.key).waiting_since;
  if (waiting_since == never || now_ < waiting_since + waiter.tuning.turn) return std::nullopt;
  if (its.serving_since == never)
    return now_ >= its.seated_since + model.tuning.wake_timeout ? Grounds::turn_over
                                                                : Grounds::later;
  // One that came later and got in first is owed only the requests that it had.
  const bool jumped_the_queue = its.asked_at > waiting_since && !model.is_awaited();
  return jumped_the_queue || now_ >= its.serving_since + turn ? Grounds::turn_over : Grounds::later;
}

std::vector<Victim> Room::candidates_in(const Place& place, const Model& waiter,
                                        const Seat& refused) const {
  std::vector<Victim> candidates;
  for (const Victim& each : place.seats) {
    if (promised_.contains(each.seat->pod.uid) || stubborn_->contains(each.seat->pod.uid)) continue;
    if (const auto grounds = grounds_for(each, waiter, refused))
      candidates.push_back({each.model, each.seat, *grounds});
  }
  std::ranges::sort(candidates, {}, [&](const Victim& each) {
    return std::tuple(each.grounds, !is_over_a_sleeper(*each.seat, waiter),
                      histories_->at(each.model->key).last_used, each.seat->pod.key);
  });
  return candidates;
}

std::optional<Clearing> Room::clear(const Place& place, const Model& waiter,
                                    const Seat& refused) const {
  const History& history = histories_->at(waiter.key);
  api::ResourceList free = place.free;
  Clearing clearing{.node = place.name, .spare = free};
  const auto earlier = history.let_downs.find(place.name);
  if (earlier != history.let_downs.end() && now_ < earlier->second.until) {
    if (earlier->second.count > 1) return std::nullopt;
    api::add_amounts(free, earlier->second.hidden, -1);
  }
  if (!history.was_let_down && has_room(free, refused.requests) &&
      now_ < place.machine.freed + settling) {
    return clearing;
  }
  for (Victim each : candidates_in(place, waiter, refused)) {
    if (!would_help(*each.seat, free, refused.requests)) continue;
    const auto taken = std::ranges::count(clearing.victims, each.model, &Victim::model);
    if (each.grounds == Grounds::surplus && taken + 1 >= kept_by(*each.model)) {
      const Instant since = history.waiting_since;
      if (since == never || now_ < since + std::max(waiter.tuning.turn, each.model->tuning.turn))
        continue;
      each.grounds = Grounds::turn_over;
    }
    api::add_amounts(free, each.seat->requests);
    clearing.victims.push_back(each);
    clearing.grounds = std::max(clearing.grounds, each.grounds);
    if (has_room(free, refused.requests)) return clearing;
  }
  return std::nullopt;
}

Instant Room::last_use(const Clearing& clearing) const {
  Instant latest;
  for (const Victim& each : clearing.victims) {
    const History& its = histories_->at(each.model->key);
    // Of busy models, the one that has had the longest turn goes.
    latest =
        std::max(latest, each.grounds >= Grounds::turn_over ? its.serving_since : its.last_used);
  }
  return latest;
}

std::optional<Clearing> Room::clear_for(const Model& waiter, const Seat& refused) const {
  std::vector<Clearing> ways;
  for (const Place& place : std::views::values(places_)) {
    if (refused.rules ? !place.machine.node : place.name != quota_of(waiter)) continue;
    auto way = clear(place, waiter, refused);
    if (way && (!refused.rules || may_run_on(*refused.rules, *place.machine.node)))
      ways.push_back(std::move(*way));
  }
  if (ways.empty()) return std::nullopt;
  return std::ranges::min(ways, {}, [&](const Clearing& way) {
    const bool is_hot = std::ranges::any_of(
        way.victims, [&](const Victim& each) { return is_over_a_sleeper(*each.seat, waiter); });
    return std::tuple(way.grounds, !is_hot, way.victims.size(), last_use(way));
  });
}

}  // namespace drover::models::scaling
