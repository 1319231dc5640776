#pragma once

#include <atomic>
#include <cstdint>
#include <expected>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "routing/booking.h"
#include "routing/flow_options.h"
#include "routing/table.h"

namespace drover::routing {

// A waiting request. Its task owns it, and the Balancer's lock guards it.
struct Ticket {
  using Rank = std::pair<Instant, std::uint64_t>;

  const Query* query = nullptr;
  std::shared_ptr<const Route> route;
  Instant arrived;
  std::shared_ptr<Doorbell> doorbell = std::make_shared<Doorbell>();
  DemandEntry* demand = nullptr;
  std::optional<std::expected<Assignment, Denial>> outcome;  // Set as it leaves the queue.
  std::string lane;  // Its route's, unless its model alone has no endpoint.
  bool has_evicted = false;
  Rank rank;  // The lowest goes first.
};

// What one tenant has waiting for one route at one priority.
struct Backlog {
  std::string route;  // Its full name.
  std::string pool;
  std::string model;  // Of the first request.
  std::int32_t priority;
  std::string tenant;
  std::size_t requests;
  std::size_t bytes;
};

// Says whose turn it is: the highest priority, then the tenant that fairness names, then the
// request that the ordering does. Each route has queues of its own, so a model that is full or
// absent delays no other. It keeps nothing for a tenant or priority that has nothing waiting.
class FlowQueue {
 public:
  explicit FlowQueue(const FlowOptions& options) : options_(&options) {}

  void push(Ticket& ticket);
  void remove(Ticket& ticket);

  // Who must go if pushing `newcomer` broke a limit, or null. It is the newcomer, unless another
  // has a lower priority or, under round robin, a tenant with more waiting.
  Ticket* excess(Ticket& newcomer) const;

  // The next ticket among the routes whose first `may_go`. It stays until it is removed.
  Ticket* next(const std::function<bool(Ticket&)>& may_go) const;

  // Takes a ticket out, and passes the turn on.
  void dispatch(Ticket& ticket);

  bool has_waiting_for(const Route& route) const { return lanes_.contains(route.lane); }
  std::size_t size() const { return size_.load(std::memory_order_relaxed); }  // Needs no lock.
  std::vector<Backlog> backlogs() const;

 private:
  struct ByRank {
    bool operator()(const Ticket* a, const Ticket* b) const { return a->rank < b->rank; }
  };
  using Tickets = std::set<Ticket*, ByRank>;
  struct Flow {
    std::size_t size(bool in_bytes) const { return in_bytes ? bytes : tickets.size(); }

    Tickets tickets;
    std::size_t bytes = 0;
  };
  struct Band {
    Flow all;
    std::map<std::string, Flow, std::less<>> flows;
    std::string last_tenant;
  };
  struct Lane {
    std::map<std::int32_t, Band, std::greater<>> bands;
    std::uint64_t last_turn = 0;
  };

  class Culling;

  const Band& band_of(const Ticket& ticket) const;
  Ticket* excess_overall(Ticket& newcomer, bool by_bytes) const;
  bool takes_turns(std::int32_t priority) const;
  Ticket* first_of(std::int32_t priority, const Band& band) const;

  const FlowOptions* options_;
  std::map<std::string, Lane, std::less<>> lanes_;
  std::atomic<std::size_t> size_ = 0;
  std::size_t bytes_ = 0;
  std::uint64_t counter_ = 0;
};

}  // namespace drover::routing
