#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "base/loop.h"
#include "routing/assignment.h"

// The Balancer's own records.
namespace drover::routing {

// Wakes a task of the thread that made it, from any thread.
class Doorbell : public std::enable_shared_from_this<Doorbell> {
 public:
  explicit Doorbell(Loop& loop = Loop::current()) : loop_(&loop) {}

  Loop& loop() const { return *loop_; }
  void ring() {
    loop_->post([self = shared_from_this()] {
      self->rung = true;
      self->event.notify_all();
    });
  }

  bool rung = false;
  Event event;

 private:
  Loop* loop_;
};

// How many requests wait or run for a route.
struct Demand {
  std::uint32_t waiting = 0;
  std::uint32_t running = 0;

  bool operator==(const Demand&) const = default;
};

struct RouteUse {
  Demand& of(bool is_spare) { return is_spare ? spare : live; }
  bool is_idle() const { return live == Demand() && spare == Demand(); }

  // Spare requests ask for one replica, and only where no others do.
  Demand reported() const {
    if (live != Demand() || spare == Demand()) return live;
    return spare.running > 0 ? Demand{.running = 1} : Demand{.waiting = 1};
  }

  Demand live;
  Demand spare;
  Instant last_ended;
  bool on_demand = false;
  std::string wakes;  // `Standby::full_name`, if its pool has one.
};

// The use of a model that scales to zero, with that of its adapters.
struct ElasticUse : Demand {
  ElasticUse& operator+=(const ElasticUse& more) {
    const bool is_busy = waiting + running > 0;
    if (more.waiting + more.running > 0) only_spare = more.only_spare && (only_spare || !is_busy);
    waiting += more.waiting;
    running += more.running;
    idle = std::min(idle, more.idle);
    return *this;
  }

  Duration idle{};          // Since its last request ended; 0 while it has one.
  bool only_spare = false;  // It has requests, and all are spare.

  bool operator==(const ElasticUse&) const = default;
};
using DemandEntry = std::pair<const std::string, RouteUse>;

// What a request adds to one endpoint's counts.
struct Charge {
  std::shared_ptr<Endpoint> endpoint;  // Null once it is taken back.
  std::uint32_t uncached = 0;
  bool prefilling = false;
};

struct Booking : IntrusiveHook {
  Balancer* balancer = nullptr;
  DemandEntry* demand = nullptr;
  std::uint64_t model = 0;
  std::uint32_t tokens = 0;
  std::uint32_t cached = 0;
  std::int32_t priority = 0;
  bool streamed = false;
  bool spare = false;
  bool is_adapter = false;
  Charge main;
  Charge prefill;  // On another endpoint, if the request is split.
  Directions directions;
  Duration queued{};
  Duration picking_time{};
  std::shared_ptr<Doorbell> eviction;  // Null unless it may be evicted.
};

}  // namespace drover::routing
