#pragma once

#include <cstdint>
#include <expected>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "routing/assignment.h"
#include "routing/booking.h"
#include "routing/flow_queue.h"
#include "routing/outcomes.h"
#include "routing/policy.h"
#include "routing/table.h"

namespace drover::routing {

using Admission = std::expected<Assignment, Denial>;

// How a front door follows its route while a request waits.
struct RouteSource {
  Event& replaced;  // Notified on the request's thread when there is a new table.
  std::function<std::shared_ptr<const Route>()> find;  // Null once the route is gone.
  // How long to wait for the route to have a usable endpoint, counting from the first wait.
  std::function<Duration(const Route&)> patience;
  std::function<void()> began_waiting;  // Optional.
};

// Admits requests and chooses their endpoints, for all workers of both front doors. Picking and
// counting happen under one lock, held for about a microsecond, so each request of a burst sees
// those before it. Every method needs a Loop on the calling thread.
class Balancer {
 public:
  // Without a policy, ours runs.
  explicit Balancer(FlowOptions flow = {}, std::unique_ptr<Policy> policy = nullptr);

  // Picks at once, past all flow control.
  Admission pick(const Route& route, const Query& query);

  // Picks when it is the request's turn. Cancelling the task leaves the queue.
  Task<Admission> admit(std::shared_ptr<const Route> route, const Query& query,
                        const RouteSource& source);

  const FlowOptions& flow() const { return flow_; }
  OutcomeBook& outcomes() { return outcomes_; }
  Policy& policy() { return *policy_; }  // To set up, before any pick.
  void time_picks() { timing_ = true; }  // Likewise.

  // `ours` is how many of the reported requests came from this router. No load says that nothing
  // is known, and leaves our own counts to decide.
  void report(Endpoint& endpoint, std::optional<engine::Load> load, std::uint32_t ours);
  void describe(Endpoint& endpoint, EndpointFacts facts);

  // Endpoints that may sleep are used only until then. By default, for ever.
  void set_lease_expiry(Instant expiry);

  // Reads or changes an endpoint's state under the lock, so `use` must be brief.
  template <class Use>
  auto with_state(Endpoint& endpoint, const Use& use) {
    const std::scoped_lock lock(mutex_);
    return use(endpoint.state_);
  }

  // Whether drains and the Lease let the endpoint be sent anything about that model.
  bool may_use(const Endpoint& endpoint, std::string_view model);

  double saturation(const Route& route);
  std::vector<Backlog> queues();  // The flows that have a request waiting.
  bool has_waiting() const { return queue_.size() > 0; }

  // By `Route::full_name`, for the routes that have any.
  std::map<std::string, Demand> demand();
  // For the on-demand adapters that have had a request that lately: how long since; 0 for those
  // that have one now.
  std::map<std::string, Duration> idle_times(Duration within);

  // By `Standby::full_name`, for those that have had a request that lately.
  std::map<std::string, ElasticUse> elastic_use(Duration within);

  // Called when a route's demand rises from none or a request waits for something to load (once,
  // until `demand` is next read), and when an endpoint that is drained, wholly or of a model, ends
  // its last request for a model. It runs on any thread, under the lock.
  void on_notable_change(std::function<void()> call);

 private:
  friend class Assignment;
  class Wait;
  // Of the endpoints' saturations, in the fuller stage.
  struct Fullness {
    double mean = 0;
    double least = 0;
  };

  // These take the lock.
  std::optional<Admission> decide_at_once(const Route& route, const Query& query,
                                          const RouteSource& source);
  void end_prefill(Booking& booking, bool finished);
  void move(Booking& booking, const std::shared_ptr<Endpoint>& endpoint);
  void release(Booking& booking);

  // These need it held.
  bool is_open(const Endpoint& endpoint, std::string_view model) const;
  bool is_candidate(const std::shared_ptr<Endpoint>& endpoint, const Route& route,
                    const Query& query) const;
  bool has_endpoint_for(const Route& route, const Query& query) const;
  bool has_spare_room(const std::shared_ptr<Endpoint>& endpoint, const Route& route,
                      const Query& query) const;
  bool may_go(const Route& route, const Query& query) const;
  bool gather(const Route& route, const Query& query, std::uint64_t model);
  Admission pick_locked(const Route& route, const Query& query, const Ticket* waited = nullptr);
  Charge charge(const Booking& booking, Endpoint& endpoint, std::uint32_t uncached);
  static void stop_prefilling(const Booking& booking, Charge& charge, bool finished);
  void discharge(const Booking& booking, Charge& charge);
  Fullness fullness(const Route& route, std::string_view model) const;
  bool is_full(const Route& route, std::string_view model) const;
  DemandEntry& add_demand(const Route& route, bool spare, bool waits);
  static void settle(Ticket& ticket, Admission outcome);
  void dispatch();
  bool evict_for(const Ticket& blocked);

  const FlowOptions flow_;
  std::unique_ptr<Policy> policy_;
  bool timing_ = false;
  OutcomeBook outcomes_;

  std::mutex mutex_;
  Random random_ = fresh_random();
  std::vector<Endpoint*> candidates_;
  std::uint64_t picks_ = 0;
  Instant lease_expiry_ = never;
  FlowQueue queue_{flow_};
  StringMap<RouteUse> demand_;
  IntrusiveList<Booking> evictable_;  // Newest last.
  std::function<void()> notable_change_;
  bool demand_announced_ = false;
};

}  // namespace drover::routing
