#include "routing/balancer.h"

#include <algorithm>
#include <utility>

namespace drover::routing {
namespace {

// Costs are in tokens to prefill before this request's first token.

// Prefilling a token again also delays later requests and evicts another's cache.
constexpr double cost_of_uncached_token = 4;
// Each running request takes its share of every step.
constexpr double cost_of_request = 128;
// A queue means that the batch is full, so a newcomer waits for a whole request to end.
constexpr double cost_of_queued_request = 1024;
// Rises from nothing at `roomy_cache` to this when the KV cache is full and requests get preempted.
constexpr double cost_of_full_cache = 4096;
constexpr double roomy_cache = 0.8;

// However well its cache matches, an endpoint gets no more than this while another has `fewest`.
// Without a bound, one long system prompt would pull all traffic to where it was first seen.
std::uint32_t most_requests(std::uint32_t fewest) { return fewest + (fewest / 4) + 3; }

}  // namespace

Assignment::Assignment(std::shared_ptr<Endpoint> endpoint, std::uint32_t cached,
                       std::uint32_t uncached)
    : endpoint_(std::move(endpoint)), cached_(cached), backlog_(uncached) {
  endpoint_->in_flight_.fetch_add(1, std::memory_order_relaxed);
  endpoint_->backlog_.fetch_add(backlog_, std::memory_order_relaxed);
  endpoint_->picks_.fetch_add(1, std::memory_order_relaxed);
}

Assignment::~Assignment() {
  if (!endpoint_) return;
  prefill_done();
  endpoint_->in_flight_.fetch_sub(1, std::memory_order_relaxed);
}

void Assignment::prefill_done() {
  if (backlog_ > 0)
    endpoint_->backlog_.fetch_sub(std::exchange(backlog_, 0), std::memory_order_relaxed);
}

std::uint32_t Balancer::requests_at(const Endpoint& endpoint) {
  return endpoint.in_flight() + endpoint.foreign_requests_;
}

double Balancer::congestion(const Endpoint& endpoint) {
  const std::uint32_t requests = requests_at(endpoint);
  // Our own requests that have ended since the report are no longer in its queue.
  const std::uint32_t queued = std::min(endpoint.reported_.waiting, requests);
  const double crowding =
      std::max(endpoint.reported_.cache_use - roomy_cache, 0.0) / (1 - roomy_cache);
  return static_cast<double>(endpoint.backlog_.load(std::memory_order_relaxed)) +
         (cost_of_request * requests) + (cost_of_queued_request * queued) +
         (cost_of_full_cache * crowding);
}

void Balancer::gather(const Route& route, Endpoints tried) {
  candidates_.clear();
  for (const auto& endpoint : route.endpoints) {
    if (std::ranges::contains(tried, endpoint)) continue;
    candidates_.push_back({&endpoint, endpoint->ejected(), requests_at(*endpoint),
                           congestion(*endpoint), endpoint->last_pick_});
  }
  if (candidates_.empty()) return;
  // Ejected endpoints come into play only when no other is left.
  const Candidate idlest = std::ranges::min(
      candidates_, {}, [](const Candidate& c) { return std::pair(c.ejected, c.requests); });
  std::erase_if(candidates_, [&](const Candidate& c) {
    return c.ejected != idlest.ejected || c.requests > most_requests(idlest.requests);
  });
}

std::optional<Assignment> Balancer::pick(const Route& route, const Prompt& prompt,
                                         Endpoints tried) {
  const std::scoped_lock lock(mutex_);
  gather(route, tried);
  if (candidates_.empty()) return std::nullopt;

  // Look-ups miss the CPU's cache, so start from the least congested endpoint. Any other then needs
  // a match of a known length to win, and one look-up tells whether it has it.
  const auto rank = [](const Candidate& c, std::uint32_t cached) {
    return std::pair(c.congestion - (cost_of_uncached_token * cached), c.last_pick);
  };
  const Candidate* const first =
      &*std::ranges::min_element(candidates_, {}, [&](const Candidate& c) { return rank(c, 0); });
  const Candidate* best = first;
  std::uint32_t best_cached = (*best->endpoint)->prefixes_.match(prompt, route.seed);
  for (const Candidate& other : candidates_) {
    const PrefixIndex& prefixes = (*other.endpoint)->prefixes_;
    const double to_tie =
        best_cached + ((other.congestion - best->congestion) / cost_of_uncached_token);
    const double to_win = other.last_pick < best->last_pick ? to_tie - 1 : to_tie;
    if (&other == first || !prefixes.exceeds(prompt, route.seed, to_win)) continue;
    const std::uint32_t cached = prefixes.match(prompt, route.seed);
    if (rank(other, cached) >= rank(*best, best_cached)) continue;
    best = &other;
    best_cached = cached;
  }

  Endpoint& chosen = **best->endpoint;
  chosen.last_pick_ = ++picks_;
  chosen.prefixes_.insert(prompt, route.seed);
  return Assignment(*best->endpoint, best_cached, prompt.tokens() - best_cached);
}

void Balancer::report(Endpoint& endpoint, const engine::Load& load, std::uint32_t ours) {
  const std::scoped_lock lock(mutex_);
  endpoint.reported_ = load;
  endpoint.foreign_requests_ = std::max(load.waiting + load.running, ours) - ours;
  if (load.cache_tokens > 0) endpoint.prefixes_.set_capacity(load.cache_tokens);
}

void Balancer::forget_prefixes(Endpoint& endpoint) {
  const std::scoped_lock lock(mutex_);
  endpoint.prefixes_.clear();
}

engine::Load Balancer::reported(const Endpoint& endpoint) {
  const std::scoped_lock lock(mutex_);
  return endpoint.reported_;
}

}  // namespace drover::routing
