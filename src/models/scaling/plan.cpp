#include "models/scaling/plan.h"

#include <algorithm>
#include <ranges>
#include <tuple>

namespace drover::models::scaling {
namespace {

// Longer than a pod may take to finish its requests.
constexpr Duration longest_hand_over = 3min;
// For a pod's deletion to begin, or a refused pod to be tried again, which can take 10 s.
constexpr Duration longest_reaction = 12s;
constexpr Duration stubbornness = 10min;
// How long a newcomer lets others' hand-overs finish, so that it does not take their room.
constexpr Duration courtesy = 2s;
// Turns and courtesies end with no event.
constexpr Duration period_when_short = 250ms;

const Seat* refused_seat(const Model& model) {
  const auto found = std::ranges::find(model.seats, Seat::State::refused, &Seat::state);
  return found == model.seats.end() || model.held() >= model.replicas ? nullptr : &*found;
}

// With no replica, the requests that run for its name are another Playground's.
bool lacks_room(const Model& model) {
  return (model.held() > 0 ? model.is_busy() : model.is_awaited()) &&
         refused_seat(model) != nullptr;
}

// The first time, it learns that the room which seemed free is not. Then it leaves the node alone.
void note_let_down(History& history, const HandOver& hand_over, Instant now) {
  LetDown& let_down = history.let_downs[hand_over.node];
  let_down.until = now + std::min<Duration>(1min * (1U << std::min(let_down.count++, 6)), 1h);
  let_down.hidden = hand_over.spare;
  std::erase_if(let_down.hidden, [&](const auto& each) {
    return each.second < Quantity() || each.first.contains('/') != has_devices(hand_over.requests);
  });
}

std::set<std::string> seats_in(const Clearing& clearing) {
  std::set<std::string> uids;
  for (const Victim& each : clearing.victims) uids.insert(each.seat->pod.uid);
  return uids;
}

class Planner {
 public:
  Planner(const Observed& seen, Memory& memory) : seen_(&seen), memory_(&memory) {}

  Plan run() && {
    follow_demand();
    if (!memory_->hand_overs.empty() || std::ranges::any_of(seen_->models, lacks_room)) {
      std::erase_if(memory_->stubborn, [&](const auto& each) { return each.second <= seen_->now; });
      Room room(*seen_, memory_->histories, memory_->stubborn);
      review_hand_overs(room);
      make_room(room);
      for (const Model& model : seen_->models) keep_out_of_the_way(model, room);
      plan_.look_again = std::min(plan_.look_again, seen_->now + period_when_short);
    }
    for (Change& change : std::views::values(changes_)) {
      if (change.to != change.from) plan_.changes.push_back(std::move(change));
    }
    return std::move(plan_);
  }

 private:
  History& history_of(const Model& model) { return memory_->histories[model.key]; }

  void follow_demand() {
    for (const Model& model : seen_->models) {
      History& history = history_of(model);
      history.note(model, seen_->now);
      const std::int32_t wanted = history.wanted(model, seen_->now);
      Why why = wanted == 0 ? Why::idle : Why::load;
      if (model.replicas == 0) why = Why::wake;
      changes_[model.key] = {model.key, model.replicas, wanted, why};
      if (wanted == model.replicas)
        plan_.look_again = std::min(plan_.look_again, history.next_change(model));
      models_[model.key] = &model;
    }
    std::erase_if(memory_->histories,
                  [&](const auto& each) { return !models_.contains(each.first); });
  }

  std::vector<const Seat*> still_there(const HandOver& hand_over) const {
    std::vector<const Seat*> seats;
    for (const Model& model : seen_->models) {
      for (const Seat& seat : model.seats) {
        if (hand_over.seats.contains(seat.pod.uid)) seats.push_back(&seat);
      }
    }
    return seats;
  }

  bool has_stalled(const HandOver& hand_over, const std::vector<const Seat*>& seats) {
    bool is_stuck = false;
    for (const Seat* seat : seats) {
      if (seen_->now < hand_over.began + (seat->is_held() ? longest_reaction : longest_hand_over))
        continue;
      memory_->stubborn[seat->pod.uid] = seen_->now + stubbornness;
      is_stuck = true;
    }
    return is_stuck;
  }

  // In every pass, since a change may have had to wait for an earlier one.
  void ask_to_yield(const HandOver& hand_over) {
    for (const auto& [key, kept] : hand_over.yielders) {
      const auto found = models_.find(key);
      if (found == models_.end()) continue;
      Change& change = changes_.at(key);
      change.to = std::min(change.to, kept);
      change.why = Why::yield;
      for (const Seat& seat : found->second->seats) {
        if (hand_over.seats.contains(seat.pod.uid)) change.first_to_go.push_back(seat.pod);
      }
    }
  }

  bool goes_on(const kube::Key& key, HandOver& hand_over, Room& room) {
    const auto found = models_.find(key);
    if (found == models_.end()) return false;
    const Model& waiter = *found->second;
    if (!waiter.is_busy() || waiter.held() >= waiter.replicas) return false;
    const std::vector<const Seat*> left = still_there(hand_over);
    if (has_stalled(hand_over, left)) return false;
    if (left.empty()) {
      if (room.is_overbooked(hand_over.node, hand_over.requests)) return false;
      hand_over.vacated = std::min(hand_over.vacated, seen_->now);
      const bool was_a_hope = hand_over.seats.empty();
      if (seen_->now >= hand_over.vacated + (was_a_hope ? settling : longest_reaction)) {
        history_of(waiter).was_let_down = true;
        if (!was_a_hope) note_let_down(history_of(waiter), hand_over, seen_->now);
        return false;
      }
    }
    ask_to_yield(hand_over);
    room.promise(hand_over.node, hand_over.requests, hand_over.seats);
    return true;
  }

  void review_hand_overs(Room& room) {
    auto& all = memory_->hand_overs;
    for (auto each = all.begin(); each != all.end();)
      each = goes_on(each->first, each->second, room) ? std::next(each) : all.erase(each);
  }

  // Live requests come first, then those with no replica, and among them those that have waited
  // longest.
  void make_room(Room& room) {
    std::vector<const Model*> waiters;
    for (const Model& model : seen_->models) {
      if (lacks_room(model) && !memory_->hand_overs.contains(model.key)) waiters.push_back(&model);
    }
    std::ranges::sort(waiters, {}, [&](const Model* each) {
      return std::tuple(each->is_only_spare(), each->held() > 0,
                        -std::int64_t{refused_seat(*each)->priority},
                        history_of(*each).waiting_since, each->key);
    });
    for (const Model* waiter : waiters) {
      const Seat& refused = *refused_seat(*waiter);
      const auto clearing = room.clear_for(*waiter, refused);
      if (!clearing) continue;
      // Seats whose turn is not over are set aside too, or one that needs many would starve.
      room.promise(clearing->node, refused.requests, seats_in(*clearing));
      if (clearing->grounds != Grounds::later) begin_hand_over(*waiter, refused, *clearing);
    }
  }

  void begin_hand_over(const Model& waiter, const Seat& refused, const Clearing& clearing) {
    const Instant since = history_of(waiter).waiting_since;
    HandOver& hand_over =
        memory_->hand_overs[waiter.key] = {.node = clearing.node,
                                           .requests = refused.requests,
                                           .seats = seats_in(clearing),
                                           .spare = clearing.spare,
                                           .insists = !waiter.is_only_spare() && since != never &&
                                                      seen_->now >= since + waiter.tuning.turn,
                                           .began = seen_->now};
    for (const auto& [model, seat, grounds] : clearing.victims) {
      if (grounds == Grounds::leaving) continue;
      const std::int32_t has =
          std::min({changes_.at(model->key).to, model->replicas, model->held()});
      std::int32_t& kept = hand_over.yielders.try_emplace(model->key, has).first->second;
      kept = grounds == Grounds::surplus ? std::max(kept - 1, 0) : 0;
    }
    ask_to_yield(hand_over);
  }

  static bool could_take(const Model& model, const HandOver& hand_over, const Room& room) {
    if (model.uses_devices != has_devices(hand_over.requests)) return false;
    const api::Node* node = room.node(hand_over.node);
    if (node == nullptr) return hand_over.node == quota_of(model);
    return model.flavors.empty() ||
           workload::flavor_of_node(model.flavors, node->metadata.labels) != nullptr;
  }

  // The scheduler gives freed room to whichever pod it tries first, so rivals must have none.
  void keep_out_of_the_way(const Model& model, const Room& room) {
    if (memory_->hand_overs.contains(model.key)) return;
    Change& change = changes_.at(model.key);
    const Instant since = history_of(model).waiting_since;
    const bool needs_first =
        model.is_awaited() && !model.is_only_spare() && model.held() == 0 && since != never;
    for (const HandOver& hand_over : std::views::values(memory_->hand_overs)) {
      const bool has_yielded = hand_over.yielders.contains(model.key);
      if (!has_yielded && !could_take(model, hand_over, room)) continue;
      const bool is_outranked = has_yielded || !needs_first || hand_over.insists;
      if (is_outranked || seen_->now < since + courtesy)
        change.to = std::min(change.to, model.replicas);
      if (is_outranked && refused_seat(model) != nullptr && model.is_ours_to_shrink() &&
          change.to > model.held()) {
        change.to = model.held();
        change.why = Why::stand_aside;
      }
    }
  }

  const Observed* seen_;
  Memory* memory_;
  std::map<kube::Key, const Model*> models_;
  std::map<kube::Key, Change> changes_;
  Plan plan_;
};

}  // namespace

Plan plan(const Observed& seen, Memory& memory) { return Planner(seen, memory).run(); }

}  // namespace drover::models::scaling
