// The Balancer's flow control: who waits, who goes next, and who is turned away.
#include <algorithm>
#include <limits>
#include <ranges>

#include "routing/balancer.h"

namespace drover::routing {
namespace {

// Entries of routes with no demand stay, so that a request costs no allocation, up to this many.
constexpr std::size_t most_idle_demands = 4096;

bool is_drained_somewhere(const Ticket& ticket) {
  return std::ranges::any_of(ticket.route->endpoints, [&](const auto& endpoint) {
    return std::ranges::contains(endpoint->state().facts.drained_models,
                                 ticket.route->loaded_name(*ticket.query));
  });
}

// Resumes at whichever comes first. Returning takes the coroutine out of the other's queue.
struct EitherEvent : std::suspend_always {
  void await_suspend(std::coroutine_handle<> coroutine) {
    first.await_suspend(coroutine);
    second.await_suspend(coroutine);
  }
  Event::Awaiter first;
  Event::Awaiter second;
};

}  // namespace

// A request's time in the queue. It leaves the queue however its task ends.
class Balancer::Wait {
 public:
  Wait(Balancer& balancer, std::shared_ptr<const Route> route, const Query& query)
      : balancer_(&balancer), ticket_{&query, std::move(route), now()} {
    const std::scoped_lock lock(balancer.mutex_);
    enter();
  }
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait() {
    const std::scoped_lock lock(balancer_->mutex_);
    if (ticket_.outcome) return;
    leave();
    balancer_->dispatch();  // It may have been in others' way.
  }

  Doorbell& doorbell() const { return *ticket_.doorbell; }
  Admission take_outcome() { return std::move(*ticket_.outcome); }  // NOLINT(*-optional-access)

  // Moves to the newest route. Returns when to look again, or nothing if there is an outcome.
  std::optional<Instant> review(std::shared_ptr<const Route> route, Duration patience) {
    Balancer& balancer = *balancer_;
    const std::scoped_lock lock(balancer.mutex_);
    if (!ticket_.outcome) follow(std::move(route));
    if (ticket_.outcome) return std::nullopt;

    const bool empty = !balancer.has_endpoint_for(*ticket_.route, *ticket_.query);
    // The wait for room starts when the wait for an endpoint ends.
    if (!empty && empty_since_ != never) full_since_ = now();
    empty_since_ = empty ? std::min(empty_since_, now()) : never;
    const Duration ttl =
        balancer.flow_.ttl == Duration() ? FlowOptions::longest_wait : balancer.flow_.ttl;
    const Duration longest = std::max(FlowOptions::longest_wait, patience + ttl);
    const Instant deadline =
        std::min(empty ? empty_since_ + patience : full_since_ + ttl, ticket_.arrived + longest);
    if (now() < deadline) return deadline;
    give_up(empty ? Denial::no_endpoints : Denial::expired);
    return std::nullopt;
  }

  void abandon() {
    const std::scoped_lock lock(balancer_->mutex_);
    if (!ticket_.outcome) give_up(Denial::no_endpoints);
  }

 private:
  // A retry waits for an endpoint that it has not tried, so in the queue it would block others.
  bool is_retry() const { return !ticket_.query->tried.empty(); }

  void enter() {
    Balancer& balancer = *balancer_;
    ticket_.demand = &balancer.add_demand(*ticket_.route, ticket_.query->spare, true);
    if (is_retry()) return;
    // Apart from live requests, which would otherwise take it that they must queue too.
    ticket_.lane = ticket_.query->spare ? "spare " + ticket_.route->full_name : ticket_.route->lane;
    balancer.queue_.push(ticket_);
    balancer.dispatch();
    while (!ticket_.outcome) {
      Ticket* const dropped = balancer.queue_.excess(ticket_);
      if (dropped == nullptr) break;
      balancer.queue_.remove(*dropped);
      settle(*dropped, std::unexpected(Denial::queue_full));
    }
    if (!ticket_.outcome && !ticket_.has_evicted) ticket_.has_evicted = balancer.evict_for(ticket_);
  }

  void leave() {
    if (!is_retry()) balancer_->queue_.remove(ticket_);
    --ticket_.demand->second.of(ticket_.query->spare).waiting;
    // A client that gives up and tries again keeps its model starting.
    if (ticket_.route->standby) ticket_.demand->second.last_ended = now();
  }

  void give_up(Denial denial) {
    leave();
    ticket_.outcome.emplace(std::unexpected(denial));
    balancer_->dispatch();
  }

  void follow(std::shared_ptr<const Route> route) {
    if (route->full_name != ticket_.route->full_name || route->lane != ticket_.route->lane) {
      leave();
      ticket_.route = std::move(route);
      enter();
    } else if (route != ticket_.route) {
      ticket_.route = std::move(route);
      balancer_->dispatch();
    }
    if (!ticket_.outcome && is_retry() &&
        balancer_->has_endpoint_for(*ticket_.route, *ticket_.query)) {
      settle(ticket_, balancer_->pick_locked(*ticket_.route, *ticket_.query, &ticket_));
    }
  }

  Balancer* balancer_;
  Instant empty_since_ = never;
  Instant full_since_ = now();
  Ticket ticket_;  // An Assignment in it is released after the destructor has let go of the lock.
};

Task<Admission> Balancer::admit(std::shared_ptr<const Route> route, const Query& query,
                                const RouteSource& source) {
  if (auto decided = decide_at_once(*route, query, source)) co_return std::move(*decided);
  if (source.began_waiting) source.began_waiting();
  Wait wait(*this, route, query);
  Alarm alarm(wait.doorbell().event);
  while (route) {
    const auto deadline = wait.review(route, source.patience(*route));
    if (!deadline) co_return wait.take_outcome();
    alarm.set(*deadline);
    co_await EitherEvent{{}, wait.doorbell().event.wait(), source.replaced.wait()};
    route = source.find();
  }
  wait.abandon();
  co_return wait.take_outcome();
}

std::optional<Admission> Balancer::decide_at_once(const Route& route, const Query& query,
                                                  const RouteSource& source) {
  std::unique_lock lock(mutex_);
  if (!has_endpoint_for(route, query)) {
    lock.unlock();
    if (source.patience(route) > Duration()) return std::nullopt;
    return std::unexpected(Denial::no_endpoints);
  }
  if (query.spare) {
    if (query.tried.empty() && !may_go(route, query)) return std::nullopt;
    return pick_locked(route, query);
  }
  // Every event empties the queue as far as it can, so what still waits could not go now.
  const bool controlled = query.tried.empty() && (flow_.queueing || query.priority < 0);
  if (controlled && is_full(route, route.loaded_name(query))) {
    if (flow_.queueing) return std::nullopt;
    return std::unexpected(Denial::shed);
  }
  // But it may be about to hear of the table that this request has seen.
  if (controlled && flow_.queueing && queue_.has_waiting_for(route)) return std::nullopt;
  return pick_locked(route, query);
}

bool Balancer::has_endpoint_for(const Route& route, const Query& query) const {
  return std::ranges::any_of(route.endpoints, [&](const auto& endpoint) {
    return is_open(*endpoint, route.loaded_name(query)) &&
           !std::ranges::contains(query.tried, endpoint) &&
           !(endpoint->state_.prefill_only && policy_->needs_decoder());
  });
}

Balancer::Fullness Balancer::fullness(const Route& route, std::string_view model) const {
  struct Stage {
    double sum = 0;
    double count = 0;
    double least = std::numeric_limits<double>::infinity();
    Fullness value() const { return count > 0 ? Fullness{sum / count, least} : Fullness(); }
  };
  Stage decoders;
  Stage prefillers;
  Stage ejected;
  for (const auto& endpoint : route.endpoints) {
    if (!is_open(*endpoint, model)) continue;
    Stage& by_role = endpoint->state_.prefill_only ? prefillers : decoders;
    Stage& stage = endpoint->ejected() ? ejected : by_role;
    const double own = flow_.detector.of(endpoint->state_);
    stage.sum += own;
    stage.least = std::min(stage.least, own);
    ++stage.count;
  }
  if (decoders.count + prefillers.count == 0)
    return ejected.count > 0 ? ejected.value() : Fullness{1, 1};
  return {std::max(decoders.value().mean, prefillers.value().mean),
          std::max(decoders.value().least, prefillers.value().least)};
}

bool Balancer::is_full(const Route& route, std::string_view model) const {
  const auto [mean, least] = fullness(route, model);
  // One engine that is stuck on a long queue must not keep requests from others that have room.
  const bool has_room = flow_.queueing && flow_.detector.kind == Detector::Kind::utilization &&
                        least < flow_.ceiling / 2;
  return mean >= flow_.ceiling && !has_room;
}

bool Balancer::may_go(const Route& route, const Query& query) const {
  if (!query.spare) return !flow_.queueing || !is_full(route, route.loaded_name(query));
  return std::ranges::any_of(route.endpoints, [&](const auto& endpoint) {
    return has_spare_room(endpoint, route, query);
  });
}

void Balancer::settle(Ticket& ticket, Admission outcome) {
  --ticket.demand->second.of(ticket.query->spare).waiting;
  ticket.outcome.emplace(std::move(outcome));
  ticket.doorbell->ring();
}

void Balancer::dispatch() {
  while (queue_.size() > 0) {
    Ticket* in_the_way = nullptr;
    Ticket* const ticket = queue_.next([&](Ticket& first) {
      if (has_endpoint_for(*first.route, *first.query)) return may_go(*first.route, *first.query);
      if (first.lane == first.route->lane && is_drained_somewhere(first)) in_the_way = &first;
      return false;
    });
    if (in_the_way != nullptr) {  // Of other models in its lane, which have endpoints.
      queue_.remove(*in_the_way);
      in_the_way->lane += fmt::format(" {}", in_the_way->query->model);
      queue_.push(*in_the_way);
      continue;
    }
    if (ticket == nullptr) return;
    queue_.dispatch(*ticket);
    settle(*ticket, pick_locked(*ticket->route, *ticket->query, ticket));
  }
}

// Of the lowest priority, the one with least work lost. Never for a request that might not run.
bool Balancer::evict_for(const Ticket& blocked) {
  const Query& query = *blocked.query;
  if (query.only_if_cached) return false;
  Booking* victim = nullptr;
  for (Booking& running : evictable_ | std::views::reverse) {
    if (running.priority < (victim != nullptr ? victim->priority : query.priority) &&
        std::ranges::contains(blocked.route->endpoints, running.main.endpoint) &&
        is_candidate(running.main.endpoint, *blocked.route, query)) {
      victim = &running;
    }
  }
  if (victim == nullptr) return false;
  victim->unlink();
  victim->eviction->ring();
  return true;
}

DemandEntry& Balancer::add_demand(const Route& route, bool spare, bool waits) {
  auto entry = demand_.find(route.full_name);
  if (entry == demand_.end()) {
    if (demand_.size() >= most_idle_demands)
      std::erase_if(demand_, [](const DemandEntry& each) { return each.second.is_idle(); });
    entry = demand_.try_emplace(route.full_name).first;
  }
  RouteUse& usage = entry->second;
  usage.on_demand = route.adapter && route.adapter->on_demand;
  if (route.standby || !usage.wakes.empty())
    usage.wakes = route.standby ? std::string_view(route.standby->full_name) : "";
  Demand& own = usage.of(spare);
  const bool notable =
      own == Demand() || (waits && (usage.on_demand || (route.standby && own.waiting == 0)));
  ++(waits ? own.waiting : own.running);
  // Once until the next reading, or sparse traffic would wake the reader for every request.
  if (notable && notable_change_ && !std::exchange(demand_announced_, true)) notable_change_();
  return *entry;
}

double Balancer::saturation(const Route& route) {
  const std::scoped_lock lock(mutex_);
  return fullness(route, route.model.id).mean;
}

std::vector<Backlog> Balancer::queues() {
  const std::scoped_lock lock(mutex_);
  return queue_.backlogs();
}

std::map<std::string, Demand> Balancer::demand() {
  const std::scoped_lock lock(mutex_);
  demand_announced_ = false;
  std::map<std::string, Demand> all;
  for (const DemandEntry& entry : demand_) {
    if (!entry.second.is_idle()) all.emplace(entry.first, entry.second.reported());
  }
  return all;
}

std::map<std::string, Duration> Balancer::idle_times(Duration within) {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Duration> all;
  for (const auto& [name, usage] : demand_) {
    const Duration idle = usage.is_idle() ? now() - usage.last_ended : Duration();
    if (usage.on_demand && idle <= within) all.emplace(name, std::max(idle, Duration()));
  }
  return all;
}

std::map<std::string, ElasticUse> Balancer::elastic_use(Duration within) {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, ElasticUse> all;
  for (const auto& [name, usage] : demand_) {
    const Duration idle = usage.is_idle() ? now() - usage.last_ended : Duration();
    if (usage.wakes.empty() || idle > within) continue;
    ElasticUse& sum = all.try_emplace(usage.wakes, Demand(), within).first->second;
    sum +=
        {usage.reported(), std::max(idle, Duration()), usage.live == Demand() && !usage.is_idle()};
  }
  return all;
}

void Balancer::on_notable_change(std::function<void()> call) {
  const std::scoped_lock lock(mutex_);
  notable_change_ = std::move(call);
}

}  // namespace drover::routing
