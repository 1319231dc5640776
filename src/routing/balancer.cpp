// Picking, and the counts that a pick changes. admission.cpp has the waiting.
#include "routing/balancer.h"

#include <algorithm>
#include <utility>

#include "routing/soonest_first_token.h"

namespace drover::routing {
namespace {

// For each report: about five seconds of a busy endpoint.
constexpr double kept_share_of_traffic = 0.95;
// For each report that finds no prefill of ours there.
constexpr double kept_evidence_when_idle = 0.98;

bool in_subset(const Endpoint& endpoint, std::span<const std::string_view> subset) {
  return std::ranges::binary_search(subset, std::string_view(endpoint.address())) ||
         std::ranges::binary_search(subset, std::string_view(endpoint.origin().address.host));
}

std::shared_ptr<Endpoint> shared(Endpoint* endpoint) {
  return endpoint == nullptr ? nullptr : endpoint->shared_from_this();
}

Directions directions_of(Choice& choice) {
  Directions directions{.prefiller = shared(choice.prefiller),
                        .encoder = shared(choice.encoder),
                        .response_headers = std::move(choice.response_headers)};
  for (Endpoint* fallback : choice.fallbacks) directions.fallbacks.push_back(shared(fallback));
  for (const auto& [endpoint, score] : choice.scores)
    directions.scores.emplace_back(endpoint->address(), score);
  return directions;
}

void remember(EndpointState& state, const Query& query, std::uint64_t model, std::uint32_t cached) {
  state.matches.add(*query.prompt, cached);
  state.prefixes.insert(*query.prompt, model);
  if (state.is_precise_for(query)) state.kv->expect(*query.tokens, now());
}

// Gauges show others' long requests at once, and counters their brief ones.
void note_traffic(EndpointState& state, const engine::Load& latest) {
  Traffic& traffic = state.traffic;
  double all = latest.waiting + latest.running;
  double own = all - state.foreign_requests;
  const std::uint32_t ended = std::exchange(traffic.ended_since_report, 0);
  const auto& before = state.reported.finished;
  if (before && latest.finished && *latest.finished >= *before) {
    all += static_cast<double>(*latest.finished - *before);
    own += ended;
  }
  if (all + own == 0) return;
  traffic.all = (traffic.all * kept_share_of_traffic) + all;
  traffic.own = (traffic.own * kept_share_of_traffic) + own;
  // One of our own can always be counted a report early.
  state.foreign_share =
      static_cast<float>(std::max(traffic.all - traffic.own - 1, 0.0) / (traffic.all + 1));
}

}  // namespace

Balancer::Balancer(FlowOptions flow, std::unique_ptr<Policy> policy)
    : flow_(std::move(flow)),
      policy_(policy ? std::move(policy) : std::make_unique<SoonestFirstToken>()) {}

bool Balancer::is_open(const Endpoint& endpoint, std::string_view model) const {
  if (!endpoint.state_.restricted) return true;
  const EndpointFacts& facts = endpoint.state_.facts;
  return !facts.drained && !std::ranges::contains(facts.drained_models, model) &&
         (!facts.may_sleep || now() < lease_expiry_);
}

bool Balancer::may_use(const Endpoint& endpoint, std::string_view model) {
  const std::scoped_lock lock(mutex_);
  return is_open(endpoint, model);
}

bool Balancer::is_candidate(const std::shared_ptr<Endpoint>& endpoint, const Route& route,
                            const Query& query) const {
  return is_open(*endpoint, route.loaded_name(query)) &&
         !std::ranges::contains(query.tried, endpoint) &&
         (!query.subset || in_subset(*endpoint, *query.subset));
}

// A spare request is never split, so that it is in the way on one endpoint only.
bool Balancer::has_spare_room(const std::shared_ptr<Endpoint>& endpoint, const Route& route,
                              const Query& query) const {
  const EndpointState& state = endpoint->state_;
  return !state.prefill_only && !endpoint->ejected() && is_candidate(endpoint, route, query) &&
         flow_.detector.of(state) < flow_.ceiling &&
         state.spare.has_room(state, flow_.detector.max_requests, now());
}

// Says whether any of them only prefills.
bool Balancer::gather(const Route& route, const Query& query, std::uint64_t model) {
  const auto offer = [&](const std::shared_ptr<Endpoint>& endpoint) {
    if (is_candidate(endpoint, route, query)) candidates_.push_back(endpoint.get());
  };
  const auto decodes = [](const Endpoint* each) {
    return !each->ejected() && !each->state_.prefill_only;
  };
  const auto spared = [this](const Endpoint* each) {
    return flow_.spare_full_endpoints && flow_.detector.of(each->state_) >= flow_.ceiling;
  };
  const auto fits = [&](const Endpoint* each) { return decodes(each) && !spared(each); };
  candidates_.clear();
  if (query.spare) {
    for (const auto& endpoint : route.endpoints) {
      if (has_spare_room(endpoint, route, query)) candidates_.push_back(endpoint.get());
    }
    return false;
  }
  for (const std::uint32_t place : policy_->shortlist(route, query, model))
    offer(route.endpoints[place]);
  if (std::ranges::none_of(candidates_, fits)) {
    candidates_.clear();
    std::ranges::for_each(route.endpoints, offer);
  }
  if (std::ranges::any_of(candidates_, fits)) std::erase_if(candidates_, spared);
  if (std::ranges::all_of(candidates_, decodes)) return false;

  // An ejected endpoint comes into play only when no other could decode, and never to prefill.
  const bool spare = std::ranges::any_of(candidates_, decodes);
  std::erase_if(candidates_, [&](const Endpoint* each) {
    return each->ejected() && (spare || each->state_.prefill_only);
  });
  return std::ranges::any_of(candidates_, &EndpointState::prefill_only, &Endpoint::state);
}

Admission Balancer::pick(const Route& route, const Query& query) {
  const std::scoped_lock lock(mutex_);
  return pick_locked(route, query);
}

Admission Balancer::pick_locked(const Route& route, const Query& query, const Ticket* waited) {
  const Instant began = timing_ ? std::chrono::steady_clock::now() : Instant();
  const std::uint64_t model = hash_bytes(route.loaded_name(query));
  const bool has_prefillers = gather(route, query, model);
  if (candidates_.empty()) return std::unexpected(Denial::no_endpoints);
  const bool base_model = !route.model.id.empty() && route.model.parent.empty();
  const Pick pick{query, candidates_, model, now(), random_, base_model, has_prefillers, &route};
  auto choice = policy_->choose(pick);
  if (!choice) return std::unexpected(choice.error());
  const std::uint32_t cached =
      choice->cached ? *choice->cached : choice->endpoint->state_.cached_tokens(query, model);
  if (query.only_if_cached && cached == 0) return std::unexpected(Denial::not_cached);

  auto booking = std::make_unique<Booking>();
  booking->balancer = this;
  booking->model = model;
  booking->tokens = query.prompt->tokens();
  booking->cached = cached;
  booking->priority = query.priority;
  booking->streamed = query.streamed;
  booking->spare = query.spare;
  booking->is_adapter = !route.model.parent.empty();
  if (waited != nullptr) booking->queued = std::max(now() - waited->arrived, Duration());
  booking->directions = directions_of(*choice);
  if (query.explain) booking->directions.ranking = std::make_unique<Ranking>(rank(pick, *choice));
  if (booking->is_adapter) {
    std::string sent = choice->endpoint->state_.adapter_prefix.value_or(
        route.adapter ? route.adapter->prefix : "");
    sent += route.loaded_name(query);
    if (sent != query.model) booking->directions.model = std::move(sent);
  }
  booking->demand = &add_demand(route, query.spare, false);
  if (query.spare || (flow_.eviction && query.priority < 0)) {
    booking->eviction =
        std::make_shared<Doorbell>(waited != nullptr ? waited->doorbell->loop() : Loop::current());
    if (!query.spare) evictable_.push_back(*booking);
  }

  Endpoint* const prefiller = choice->prefiller;
  if (prefiller != nullptr) {
    const std::uint32_t cached_there = prefiller->state_.cached_tokens(query, model);
    booking->prefill = charge(*booking, *prefiller, booking->tokens - cached_there);
    remember(prefiller->state_, query, model, cached_there);
  }
  booking->main =
      charge(*booking, *choice->endpoint, prefiller != nullptr ? 0 : booking->tokens - cached);
  remember(choice->endpoint->state_, query, model, cached);

  if (timing_) booking->picking_time = std::chrono::steady_clock::now() - began;
  return Assignment(std::move(booking));
}

Charge Balancer::charge(const Booking& booking, Endpoint& endpoint, std::uint32_t uncached) {
  // An engine always computes a prompt's last token.
  Charge charge{endpoint.shared_from_this(), std::max(uncached, 1U), true};
  EndpointState& state = endpoint.state_;
  const auto adapter = booking.is_adapter ? std::optional(booking.model) : std::nullopt;
  if (booking.spare) {
    state.spare.add(state, {booking.eviction, adapter}, charge.uncached, now());
  } else {
    ++state.in_flight;
    ++state.unanswered;
    ++state.sent_since_report;
    state.tokens_in_flight += booking.tokens;
    state.prefill.add(charge.uncached, booking.streamed, now());
    if (state.spare.held() > 0)
      state.spare.make_way(state, adapter, flow_.detector.max_requests, now());
  }
  endpoint.in_flight_.store(state.held(), std::memory_order_relaxed);
  endpoint.picks_.store(endpoint.picks() + 1, std::memory_order_relaxed);
  state.last_pick = ++picks_;
  auto& by_model = state.in_flight_by_model;
  auto count = std::ranges::find(by_model, booking.model, &EndpointState::ModelCount::first);
  if (count == by_model.end()) count = by_model.emplace(count, booking.model, 0);
  ++count->second;
  return charge;
}

void Balancer::stop_prefilling(const Booking& booking, Charge& charge, bool finished) {
  if (!std::exchange(charge.prefilling, false)) return;
  EndpointState& state = charge.endpoint->state_;
  if (booking.spare) {
    if (finished) state.spare.answered(*booking.eviction, booking.streamed, now());
    return;
  }
  --state.unanswered;
  state.prefill.remove(charge.uncached, booking.streamed, finished, now());
}

void Balancer::discharge(const Booking& booking, Charge& charge) {
  if (!charge.endpoint) return;
  stop_prefilling(booking, charge, false);
  const std::shared_ptr<Endpoint> endpoint = std::move(charge.endpoint);
  EndpointState& state = endpoint->state_;
  if (booking.spare) {
    state.spare.remove(*booking.eviction);
  } else {
    --state.in_flight;
    state.tokens_in_flight -= booking.tokens;
  }
  endpoint->in_flight_.store(state.held(), std::memory_order_relaxed);
  ++state.traffic.ended_since_report;
  auto& by_model = state.in_flight_by_model;
  const auto count = std::ranges::find(by_model, booking.model, &EndpointState::ModelCount::first);
  if (--count->second > 0) return;
  by_model.erase(count);
  if (notable_change_ && (state.facts.drained || !state.facts.drained_models.empty()))
    notable_change_();
}

void Balancer::end_prefill(Booking& booking, bool finished) {
  const std::scoped_lock lock(mutex_);
  // The time of a split request says nothing of the decoder's prefill rate.
  stop_prefilling(booking, booking.main, finished && !booking.prefill.endpoint);
  stop_prefilling(booking, booking.prefill, finished);
  discharge(booking, booking.prefill);
  dispatch();
}

void Balancer::move(Booking& booking, const std::shared_ptr<Endpoint>& endpoint) {
  const std::scoped_lock lock(mutex_);
  const bool prefilling = booking.main.prefilling;
  discharge(booking, booking.main);
  booking.main = charge(booking, *endpoint, booking.tokens);
  if (!prefilling) stop_prefilling(booking, booking.main, false);
}

void Balancer::release(Booking& booking) {
  const std::scoped_lock lock(mutex_);
  booking.unlink();
  discharge(booking, booking.main);
  discharge(booking, booking.prefill);
  --booking.demand->second.of(booking.spare).running;
  booking.demand->second.last_ended = now();
  dispatch();
}

void Balancer::report(Endpoint& endpoint, std::optional<engine::Load> load, std::uint32_t ours) {
  const std::scoped_lock lock(mutex_);
  EndpointState& state = endpoint.state_;
  state.has_report = load.has_value();
  if (!load) ++state.failed_scrapes;
  engine::Load latest = std::move(load).value_or(engine::Load());
  state.foreign_requests = std::max(latest.waiting + latest.running, ours) - ours;

  note_traffic(state, latest);

  if (state.unanswered == 0) state.prefill.fade(kept_evidence_when_idle);
  if (latest.cache_tokens > 0) state.prefixes.set_capacity(latest.cache_tokens);
  state.capacity =
      latest.cache_tokens > 0 ? static_cast<float>(latest.cache_tokens) : state.capacity;
  state.sent_since_report = 0;
  state.reported = std::move(latest);
  state.spare.review(state, now());
  dispatch();
}

void Balancer::describe(Endpoint& endpoint, EndpointFacts facts) {
  const std::scoped_lock lock(mutex_);
  EndpointState& state = endpoint.state_;
  const auto role = facts.labels.find(role_label);
  state.prefill_only =
      role != facts.labels.end() &&
      (role->second == "prefill" || role->second == "encode-prefill" || role->second == "encode");
  state.restricted = facts.drained || facts.may_sleep || !facts.drained_models.empty();
  state.facts = std::move(facts);
  dispatch();
}

void Balancer::set_lease_expiry(Instant expiry) {
  const std::scoped_lock lock(mutex_);
  lease_expiry_ = expiry;
  dispatch();
}

}  // namespace drover::routing
