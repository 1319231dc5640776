#include "routing/flow_queue.h"

#include <algorithm>
#include <tuple>

namespace drover::routing {

void FlowQueue::push(Ticket& ticket) {
  const Query& query = *ticket.query;
  Instant due = ticket.arrived;  // All of a band have one TTL, so deadlines are in this order too.
  if (options_->band(query.priority).ordering == BandOptions::Ordering::ttft_target)
    due = query.ttft_target ? ticket.arrived + *query.ttft_target : never;
  ticket.rank = {due, ++counter_};

  const auto [lane, is_new] = lanes_.try_emplace(ticket.lane);
  // At the back, or a lane that keeps emptying would always be ahead of one that never does.
  if (is_new) lane->second.last_turn = ++counter_;
  Band& band = lane->second.bands[query.priority];
  for (Flow* flow : {&band.all, &band.flows[std::string(query.tenant)]}) {
    flow->tickets.insert(&ticket);
    flow->bytes += query.bytes;
  }
  bytes_ += query.bytes;
  size_.fetch_add(1, std::memory_order_relaxed);
}

void FlowQueue::remove(Ticket& ticket) {
  const Query& query = *ticket.query;
  const auto lane = lanes_.find(ticket.lane);
  const auto band = lane->second.bands.find(query.priority);
  const auto tenant = band->second.flows.find(query.tenant);
  for (Flow* flow : {&band->second.all, &tenant->second}) {
    flow->tickets.erase(&ticket);
    flow->bytes -= query.bytes;
  }
  if (tenant->second.tickets.empty()) band->second.flows.erase(tenant);
  if (band->second.flows.empty()) lane->second.bands.erase(band);
  if (lane->second.bands.empty()) lanes_.erase(lane);
  bytes_ -= query.bytes;
  size_.fetch_sub(1, std::memory_order_relaxed);
}

void FlowQueue::dispatch(Ticket& ticket) {
  Lane& lane = lanes_.at(ticket.lane);
  lane.last_turn = ++counter_;
  lane.bands.at(ticket.query->priority).last_tenant = ticket.query->tenant;
  remove(ticket);
}

bool FlowQueue::takes_turns(std::int32_t priority) const {
  return options_->band(priority).fairness == BandOptions::Fairness::round_robin;
}

Ticket* FlowQueue::first_of(std::int32_t priority, const Band& band) const {
  if (!takes_turns(priority)) return *band.all.tickets.begin();
  const auto following = band.flows.upper_bound(band.last_tenant);
  return *(following == band.flows.end() ? band.flows.begin() : following)->second.tickets.begin();
}

Ticket* FlowQueue::next(const std::function<bool(Ticket&)>& may_go) const {
  Ticket* best = nullptr;
  std::tuple<std::int64_t, std::uint64_t, Ticket::Rank> best_place;
  for (const auto& [name, lane] : lanes_) {
    const auto& [priority, band] = *lane.bands.begin();
    Ticket* first = first_of(priority, band);
    const std::tuple place(-std::int64_t{priority}, takes_turns(priority) ? lane.last_turn : 0,
                           first->rank);
    if ((best != nullptr && place > best_place) || !may_go(*first)) continue;
    best = first;
    best_place = place;
  }
  return best;
}

// Whose last request to drop: `first`, unless a flow that is offered deserves it more.
class FlowQueue::Culling {
 public:
  Culling(const FlowQueue& queue, Ticket& first, bool by_bytes)
      : queue_(&queue),
        by_bytes_(by_bytes),
        victim_(&first),
        size_(queue.band_of(first).flows.find(first.query->tenant)->second.size(by_bytes)) {}

  void offer(std::int32_t priority, const Band& band) {
    for (const auto& [tenant, flow] : band.flows) {
      const std::int32_t lowest = victim_->query->priority;
      if (priority > lowest) return;
      if (priority == lowest && (!queue_->takes_turns(priority) || flow.size(by_bytes_) <= size_))
        continue;
      victim_ = *flow.tickets.rbegin();
      size_ = flow.size(by_bytes_);
    }
  }

  Ticket* victim() const { return victim_; }

 private:
  const FlowQueue* queue_;
  bool by_bytes_;
  Ticket* victim_;
  std::size_t size_;
};

Ticket* FlowQueue::excess(Ticket& newcomer) const {
  const std::int32_t priority = newcomer.query->priority;
  const BandOptions& limits = options_->band(priority);
  const Band& own = band_of(newcomer);
  // Nobody is dropped for a request that could never fit.
  if (newcomer.query->bytes > options_->max_bytes) return &newcomer;
  if (options_->queueing) {
    if (newcomer.query->bytes > limits.max_bytes) return &newcomer;
    if (own.all.tickets.size() > limits.max_requests || own.all.bytes > limits.max_bytes) {
      Culling culling(*this, newcomer, own.all.bytes > limits.max_bytes);
      culling.offer(priority, own);
      return culling.victim();
    }
  }
  if (size() <= options_->max_requests && bytes_ <= options_->max_bytes) return nullptr;
  return excess_overall(newcomer, bytes_ > options_->max_bytes);
}

// Each namespace sets its own priorities, so they count only within the one that holds most.
Ticket* FlowQueue::excess_overall(Ticket& newcomer, bool by_bytes) const {
  const auto last_of = [](const Lane& lane) -> Ticket& {
    return **lane.bands.rbegin()->second.all.tickets.rbegin();
  };
  std::map<std::string_view, std::size_t> held;
  for (const auto& [name, lane] : lanes_) {
    for (const auto& [priority, band] : lane.bands)
      held[last_of(lane).route->ns] += band.all.size(by_bytes);
  }
  Ticket* first = &newcomer;
  for (const auto& [name, lane] : lanes_) {
    if (held[last_of(lane).route->ns] > held[first->route->ns]) first = &last_of(lane);
  }
  Culling culling(*this, *first, by_bytes);
  for (const auto& [name, lane] : lanes_) {
    const auto& [lowest, band] = *lane.bands.rbegin();
    if (last_of(lane).route->ns == first->route->ns) culling.offer(lowest, band);
  }
  return culling.victim();
}

const FlowQueue::Band& FlowQueue::band_of(const Ticket& ticket) const {
  return lanes_.at(ticket.lane).bands.at(ticket.query->priority);
}

std::vector<Backlog> FlowQueue::backlogs() const {
  std::vector<Backlog> all;
  for (const auto& [name, lane] : lanes_) {
    for (const auto& [priority, band] : lane.bands) {
      for (const auto& [tenant, flow] : band.flows) {
        const Ticket& first = **flow.tickets.begin();
        all.push_back({first.route->full_name, first.route->pool, std::string(first.query->model),
                       priority, tenant, flow.tickets.size(), flow.bytes});
      }
    }
  }
  return all;
}

}  // namespace drover::routing
