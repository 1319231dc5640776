#include "routing/appraisal.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "routing/table.h"

namespace drover::routing {
namespace {

// Beyond its own time: prefilling a token again delays later requests and evicts another's cache.
constexpr double harm_of_uncached_token = 7;
// Each running request takes its share of every step.
constexpr double cost_of_request = 128;
// Rises from nothing at `roomy_cache` to this when the KV cache is full and requests get preempted.
constexpr double cost_of_full_cache = 4096;
constexpr double roomy_cache = 0.8;

// An adapter that is not running there may have to be copied to the GPU, and if all slots are in
// use, it must first wait for another adapter's requests to end.
constexpr double cost_of_inactive_adapter = 512;
constexpr double cost_of_no_adapter_slot = 8192;

// The pool's mean rate counts as this much of each endpoint's own evidence.
constexpr double prior_seconds = 0.25;
// Rates this close count as equal. Other routers' prefills, which we cannot see, blur them more.
constexpr double noise_alone = 1.15;
constexpr double noise_shared = 2;
constexpr double most_slowness = 16;

constexpr float noticeable_foreign_share = 0.1F;

double activation(const EndpointState& state, std::uint64_t adapter) {
  static const engine::Adapters unreported;
  const engine::Adapters& reported =
      state.reported.adapters ? *state.reported.adapters : unreported;
  const std::span names = reported.names;
  if (std::ranges::contains(names.first(reported.running), adapter, hash_bytes)) return 0;
  if (reported.slots > 0 && reported.running >= reported.slots && state.requests() > 0)
    return cost_of_no_adapter_slot;
  return state.in_flight_for(adapter) > 0 ? 0 : cost_of_inactive_adapter;
}

}  // namespace

Appraisal::Appraisal(const Pick& pick, std::span<Endpoint* const> candidates)
    : now_(pick.now), tokens_(pick.query.prompt->tokens()) {
  if (pick.route != nullptr && !pick.route->model.parent.empty()) adapter_ = pick.model;
  PrefillMeter::Evidence total;
  float foreign = 0;
  std::size_t used_by_others = 0;
  std::uint32_t fewest = std::numeric_limits<std::uint32_t>::max();
  for (const Endpoint* endpoint : candidates) {
    const EndpointState& state = endpoint->state();
    total += state.prefill.evidence();
    foreign += state.foreign_share;
    used_by_others += state.foreign_share > noticeable_foreign_share ? 1 : 0;
    fewest = std::min(fewest, state.requests());
  }
  if (total.seconds > 0) {
    mean_rate_ = total.tokens / total.seconds;
    typical_prefill_ = total.tokens / total.requests;
  }
  // Another router uses the whole pool. Load on a few endpoints is a client's, and just avoided.
  if (2 * used_by_others > candidates.size())
    sharing_ = std::min(3.0 * foreign / static_cast<double>(candidates.size()), 1.0);
  noise_ = std::lerp(noise_alone, noise_shared, sharing_);
  most_requests_ = fewest + (fewest / 4) + 3;
}

Price Appraisal::price(const EndpointState& state) const {
  const double slowness = slowness_of(state.prefill.evidence());
  const double per_token = slowness + harm_of_uncached_token;
  const double rate = slowness == 1 ? mean_rate_ : mean_rate_ / slowness;
  const double wait = congestion(state, rate) + (adapter_ ? activation(state, *adapter_) : 0);
  return {static_cast<float>((slowness * wait) + (per_token * tokens_)),
          static_cast<float>(per_token), state.requests() > most_requests_};
}

// Its time for a token over the pool's.
double Appraisal::slowness_of(const PrefillMeter::Evidence& own) const {
  const double prior = prior_seconds * mean_rate_;
  const double expected = (own.seconds * mean_rate_) + prior;
  const double done = own.tokens + prior;
  if (mean_rate_ == 0 || (expected <= done * noise_ && done <= expected * noise_)) return 1;
  const double ratio = expected / done;
  return ratio > 1 ? std::min(ratio / noise_, most_slowness)
                   : std::max(ratio * noise_, 1 / most_slowness);
}

double Appraisal::congestion(const EndpointState& state, double rate) const {
  double cost = state.prefill.backlog(rate, now_) + (cost_of_request * state.requests());
  // An eviction wastes work, and the engine still finishes its step.
  if (state.spare.may_be_prefilling(now_)) cost += cost_of_request;
  if (state.reported.waiting > 0) {
    // Our own requests that have ended since the report are no longer in its queue.
    const std::uint32_t queued = std::min(state.reported.waiting, state.waiting());
    // About half of the queue is others' prompts, which our backlog lacks.
    const double unseen = sharing_ * std::min(queued, state.foreign_requests) / 2;
    cost += (cost_of_queued_request * queued) + (typical_prefill_ * unseen);
  }
  constexpr double slope = cost_of_full_cache / (1 - roomy_cache);
  return cost + (slope * std::max(state.cache_use() - roomy_cache, 0.0));
}

}  // namespace drover::routing
