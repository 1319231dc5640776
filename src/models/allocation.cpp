#include "models/allocation.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "workload/marks.h"

namespace drover::models {
namespace {

using State = Replica::State;
constexpr std::string_view move_key = workload::marks::move;
constexpr Duration longest_setback = 1h;

bool is_unplaceable(const Replica& replica) { return replica.state == State::unplaceable; }

// Whether an update that asks for other machines is under way.
bool is_changing_place(const Lane& lane) {
  return std::ranges::any_of(lane.replicas, [&](const Replica& each) {
    return each.has_machines() && !lane.fits_in_place_of(each);
  });
}

// A workload that shrinks in mid-update may stop an old replica, and keep the one that waits.
bool must_not_shrink(const Lane& lane) {
  return lane.stranded() > 0 && lane.workload &&
         (is_changing_place(lane) || !lane.workload->spares_no_replica) &&
         std::ranges::any_of(lane.replicas, [&](const Replica& each) {
           return each.state == State::serving && !lane.is_current(each);
         });
}

// The extra pod of an update, if it has found no room.
const Replica* stuck_update(const Lane& lane) {
  if (lane.stranded() > 0 || !lane.is_updating()) return nullptr;
  const auto found = std::ranges::find_if(lane.replicas, [&](const Replica& each) {
    return is_unplaceable(each) && lane.is_current(each);
  });
  return found == lane.replicas.end() ? nullptr : &*found;
}

// A LeaderWorkerSet that shrinks always loses this one. Null if it has no pod.
const Replica* last_group(const Lane& lane) {
  const auto found = std::ranges::find(lane.replicas, lane.count - 1, &Replica::group);
  return found == lane.replicas.end() ? nullptr : &*found;
}

bool would_lose_a_serving_replica(const Lane& lane) {
  if (!lane.multi_host) return lane.serving() == lane.count;
  const Replica* last = last_group(lane);
  return last != nullptr && last->state == State::serving;
}

// As after a fallback that was only half written, for which a machine may have been bought since.
bool waits_where_one_failed(const Lane* lane) {
  return !lane->multi_host && lane->setback && lane->setback->count > 0 && !lane->is_updating() &&
         std::ranges::count_if(lane->replicas, &Replica::has_machines) < lane->count &&
         !std::ranges::all_of(lane->replicas, &Replica::has_machines);
}

class Allocator {
 public:
  Allocator(std::vector<Lane>& lanes, const Demand& demand) : demand_(demand) {
    for (Lane& lane : lanes) (lane.tier ? open_ : outgoing_).push_back(&lane);
  }

  std::vector<PodMark> run() && {
    review_setbacks();
    review_updates();
    wanted_ = wanted_in_open_lanes();
    find_move();
    for (Lane* lane : open_) fall_back(*lane);
    finish_move();
    grow();
    shrink();
    empty_outgoing_lanes();
    ask_to_return();
    return std::move(marks_);
  }

 private:
  // A serving replica that goes once an extra one serves in `to`.
  struct Move {
    explicit operator bool() const { return replica != nullptr; }

    Lane* from = nullptr;
    const Replica* replica = nullptr;
    Lane* to = nullptr;
  };

  template <class Measure>
  static std::int32_t sum(const std::vector<Lane*>& lanes, Measure measure) {
    std::int32_t total = 0;
    for (const Lane* lane : lanes) total += std::invoke(measure, *lane);
    return total;
  }

  std::int32_t total() const { return sum(open_, &Lane::count) - given_up_; }
  std::int32_t serving() const { return sum(open_, &Lane::serving); }
  std::int32_t target() const { return wanted_ + (move_ ? 1 : 0); }

  bool is_promising(const Lane& lane) const {
    return (!lane.setback || lane.setback->until <= demand_.now) && lane.stranded() == 0 &&
           (outgoing_.empty() || !is_changing_place(lane));
  }

  // Null if none is better than `lane`.
  Lane* better_than(const Lane* lane) const {
    for (Lane* each : open_) {
      if (each == lane) break;
      if (is_promising(*each)) return each;
    }
    return nullptr;
  }

  static WallTime last_failure(const Lane* lane) {
    return lane->setback ? lane->setback->since : WallTime();
  }

  // When every tier has failed, a replica with no machine still tries another at each deadline.
  Lane* next_after(const Lane& lane) const {
    std::vector<Lane*> others = open_;
    std::ranges::rotate(others, std::ranges::find(others, &lane));
    std::erase_if(others, [&](const Lane* each) { return each == &lane || each->stranded() > 0; });
    const auto next =
        std::ranges::find_if(others, [&](const Lane* each) { return is_promising(*each); });
    if (next != others.end()) return *next;
    std::erase_if(others, [&](const Lane* each) {
      return is_changing_place(*each) || last_failure(each) + demand_.deadline > demand_.now;
    });
    return others.empty() ? nullptr : std::ranges::min(others, {}, last_failure);
  }

  void set_back(Lane& lane, const std::string& why) const {
    Setback setback = lane.setback.value_or(Setback{.placement = lane.placement});
    setback.why = truncate(why, 400);
    setback.since = std::chrono::floor<std::chrono::seconds>(demand_.now);
    if (setback.until <= demand_.now) {
      Duration pause = demand_.deadline;
      for (std::int32_t i = 0; i < setback.count && pause < longest_setback; ++i)
        pause = std::min(pause * 2, longest_setback);
      setback.until = std::chrono::ceil<std::chrono::seconds>(demand_.now + pause);
      setback.count = std::clamp(setback.count, 0, 999) + 1;
    }
    lane.setback = std::move(setback);
  }

  // A setback is kept for as long as it explains where a replica is.
  void review_setbacks() {
    bool explains = std::ranges::any_of(open_, [](const Lane* lane) {
      return !std::ranges::all_of(lane->replicas, &Replica::has_machines);
    });
    for (Lane* lane : open_ | std::views::reverse) {
      if (auto& setback = lane->setback) {
        const auto disproves = [&](const Replica& each) {
          return each.state == State::serving && lane->is_current(each) &&
                 each.created > setback->since;
        };
        if (std::ranges::any_of(lane->replicas, disproves)) {
          setback->count = 0;
          setback->until = setback->since;
        }
        if (!explains && setback->until <= demand_.now) setback.reset();
      }
      explains |= lane->count > 0;
    }
  }

  void review_updates() {
    const bool has_way_out = std::ranges::any_of(open_, [](const Lane* each) {
      return !is_changing_place(*each) && !must_not_shrink(*each);
    });
    for (Lane* lane : std::vector(open_)) {
      const Replica* stuck = stuck_update(*lane);
      const bool is_overdue = stuck != nullptr && stuck->created + demand_.deadline <= demand_.now;
      lane->in_place = demand_.allows_in_place && lane->is_updating() &&
                       !is_changing_place(*lane) && (lane->in_place || is_overdue);
      // An update that its tier has no room for goes on in another.
      const bool is_known = lane->setback && lane->setback->count > 0;
      const bool is_lost =
          must_not_shrink(*lane) || (is_changing_place(*lane) && (stuck != nullptr || is_known));
      if (!is_lost || !has_way_out) continue;
      if (!is_known) set_back(*lane, std::ranges::find_if(lane->replicas, is_unplaceable)->why);
      std::erase(open_, lane);
      outgoing_.push_back(lane);
    }
    for (Lane* lane : open_) {
      if (better_than(lane) != nullptr) recall_outdated(*lane);
    }
  }

  // A replica that fell back, and then was changed before it found room, starts at the top again.
  static void recall_outdated(Lane& lane) {
    const auto is_outdated = [&](const Replica& each) {
      return !each.has_machines() && each.placement != lane.placement;
    };
    if (!lane.replicas.empty() && std::ranges::all_of(lane.replicas, is_outdated)) lane.count = 0;
  }

  // Outgoing replicas are replaced one at a time.
  std::int32_t wanted_in_open_lanes() const {
    const std::int32_t outgoing = sum(outgoing_, &Lane::serving);
    if (outgoing == 0) return demand_.replicas;
    return std::min(demand_.replicas, std::max({total(), demand_.replicas - outgoing + 1, 1}));
  }

  void find_move() {
    for (Lane* lane : open_) {
      // Then one is about to go, which may be that of a finished move.
      if (std::ssize(lane->replicas) > lane->count) continue;
      for (const Replica& replica : lane->replicas) {
        if (replica.move.empty()) continue;
        Lane* to = lane;
        if (replica.move != workload::marks::move_to_consolidate)
          to = demand_.returns ? better_than(lane) : nullptr;
        if (to == nullptr || replica.state != State::serving ||
            (lane->multi_host && &replica != last_group(*lane))) {
          marks_.push_back({replica.pod, move_key, ""});
        } else if (replica.move != workload::marks::move_wanted && !move_) {
          move_ = {lane, &replica, to};
        }
      }
    }
  }

  void drop(Lane& lane, const Replica& replica) {
    --lane.count;
    if (!lane.multi_host) marks_.push_back({replica.pod, deletion_cost_key, "-1000"});
  }

  void fall_back(Lane& lane) {
    std::int32_t left = lane.stranded();
    if (left == 0 || must_not_shrink(lane)) return;
    const std::string why = std::ranges::find_if(lane.replicas, is_unplaceable)->why;
    Lane* next = next_after(lane);
    for (const Replica& replica : lane.replicas | std::views::reverse) {
      if (left == 0 || !is_unplaceable(replica) ||
          (lane.multi_host && &replica != last_group(lane)))
        continue;
      const bool is_extra = total() > wanted_;
      if (!is_extra && next == nullptr) return;
      if (is_extra && move_) call_off_move();
      set_back(lane, why);
      drop(lane, replica);
      if (!is_extra) ++next->count;
      --left;
    }
    // Groups before a good one cannot be dropped. They stay, and others are started in their stead.
    if (left == 0 || next == nullptr) return;
    given_up_ += left;
    if (total() >= wanted_) return;
    set_back(lane, why);
    next->count += std::min(left, wanted_ - total());
  }

  void call_off_move() {
    marks_.push_back({move_.replica->pod, move_key, ""});
    move_ = {};
  }

  void finish_move() {
    if (!move_) return;
    const auto broken = std::ranges::find_if(move_.to->replicas, [&](const Replica& each) {
      return each.trouble && each.created + demand_.deadline <= demand_.now;
    });
    if (serving() > wanted_) {
      drop(*move_.from, *move_.replica);
      move_ = {};
    } else if (broken != move_.to->replicas.end()) {
      set_back(*move_.to, broken->trouble->message);
      call_off_move();
    }
  }

  void grow() {
    if (total() < wanted_) {
      Lane* best = better_than(nullptr);
      if (best == nullptr) best = std::ranges::min(open_, {}, last_failure);
      best->count += wanted_ - total();
    }
    if (move_ && total() < target()) ++move_.to->count;
  }

  // The least promising go first, then worse tiers, and a replica that serves goes only if enough
  // others do.
  void shrink() {
    while (total() > target()) {
      auto used = open_ | std::views::reverse |
                  std::views::filter([](const Lane* lane) { return lane->count > 0; });
      if (const auto doubtful = std::ranges::find_if(used, waits_where_one_failed);
          doubtful != used.end() && !move_) {
        --(*doubtful)->count;
        continue;
      }
      const auto idle = std::ranges::find_if_not(
          used, [](const Lane* lane) { return would_lose_a_serving_replica(*lane); });
      const bool has_choice = std::ranges::distance(used) > 1;
      if (has_choice && serving() <= wanted_ && (idle == used.end() || awaits_a_group(*idle)))
        return;
      --(idle != used.end() ? *idle : used.front())->count;
    }
  }

  // Whether a group that was given up on is being tried again, so its stand-in is still needed.
  bool awaits_a_group(const Lane* stand_in) const {
    return std::ranges::any_of(open_, [&](const Lane* lane) {
      return lane != stand_in && lane->multi_host && lane->count > 0 &&
             would_lose_a_serving_replica(*lane) &&
             !std::ranges::all_of(lane->replicas, &Replica::has_machines);
    });
  }

  void empty_outgoing_lanes() {
    std::int32_t needed = std::max(demand_.replicas - serving(), 0);
    const bool lacks_room = std::ranges::any_of(open_, [](const Lane* lane) {
      return std::ranges::any_of(lane->replicas, is_unplaceable);
    });
    for (Lane* lane : outgoing_) {
      // One that is not Ready may be again, unless its room is all that there is.
      const bool is_spent =
          lane->serving() == 0 &&
          (lacks_room || std::ranges::none_of(lane->replicas, &Replica::has_machines));
      lane->count = is_spent ? 0 : std::min(lane->count, needed);
      needed -= lane->serving();
    }
  }

  void ask_to_return() {
    const auto is_at_rest = [](const Lane* lane) {
      return std::ssize(lane->replicas) == lane->count &&
             std::ranges::all_of(lane->replicas, [&](const Replica& each) {
               return each.state == State::serving && lane->is_current(each) && each.move.empty();
             });
    };
    if (!demand_.returns || !outgoing_.empty() || !std::ranges::all_of(open_, is_at_rest)) return;
    const auto worst = std::ranges::find_last_if(open_, [](auto* lane) { return lane->count > 0; });
    if (worst.empty() || better_than(worst.front()) == nullptr) return;
    marks_.push_back(
        {worst.front()->replicas.back().pod, move_key,
         demand_.managed ? workload::marks::move_wanted : workload::marks::move_to_better_flavor});
  }

  Demand demand_;
  std::vector<Lane*> open_;      // Those that take new replicas, best first. Never empty.
  std::vector<Lane*> outgoing_;  // Those that are being emptied.
  std::int32_t wanted_ = 0;      // In open lanes.
  std::int32_t given_up_ = 0;
  Move move_;
  std::vector<PodMark> marks_;
};

}  // namespace

std::vector<PodMark> allocate(std::vector<Lane>& lanes, const Demand& demand) {
  return Allocator(lanes, demand).run();
}

}  // namespace drover::models
