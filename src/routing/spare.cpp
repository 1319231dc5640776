#include "routing/spare.h"

#include <algorithm>

#include "routing/booking.h"
#include "routing/endpoint_state.h"

namespace drover::routing {
namespace {

// Tokens a second, until a streamed request has shown the engine's rate.
constexpr double assumed_prefill_rate = 2000;
constexpr double margin_on_prefill = 1.5;
// How often engines are read while requests wait, and so how far ahead work must be queued.
constexpr Duration report_period = 50ms;
constexpr Duration memory_of_slots = 1min;
// Shares of the KV cache. Both are below that at which flow control would hold live requests.
constexpr double cache_to_admit = 0.6;
constexpr double cache_to_evict = 0.7;
// For an engine with no metrics, which gets them only while it has no live request.
constexpr std::size_t most_unobserved_guests = 4;

double prefill_rate(const EndpointState& state) {
  const PrefillMeter::Evidence& seen = state.prefill.evidence();
  return seen.seconds > 0 ? seen.tokens / seen.seconds : assumed_prefill_rate;
}

bool has_live_prefill(const EndpointState& state, Instant now) {
  return state.prefill.backlog(prefill_rate(state), now) > 0;
}

bool lacks_adapter_slot(const EndpointState& state, std::uint64_t adapter) {
  const auto& reported = state.reported.adapters;
  return reported && reported->slots > 0 && reported->running >= reported->slots &&
         !std::ranges::contains(std::span(reported->names).first(reported->running), adapter,
                                hash_bytes);
}

}  // namespace

Instant SpareLoad::last_prefill() const {
  Instant last;
  for (const Guest& guest : guests_) last = std::max(last, guest.prefilled);
  return last;
}

std::uint32_t SpareLoad::load(const EndpointState& state) const {
  return state.requests() + static_cast<std::uint32_t>(guests_.size());
}

bool SpareLoad::has_room(const EndpointState& state, double most, Instant now) const {
  const std::uint32_t all = load(state);
  if (all == 0) return true;
  if (all + 1 > most || last_prefill() > now + report_period) return false;
  if (!state.has_report) return state.requests() == 0 && all < most_unobserved_guests;
  if (state.reported.waiting > 0 || state.reported.cache_use >= cache_to_admit ||
      has_live_prefill(state, now)) {
    return false;
  }
  // One slot stays free, since an engine takes a moment to notice an eviction. While it is not
  // known how many there are, one request more than has ever run finds out.
  return now < slots_known_until_ ? all + 2 <= slots_ : all <= slots_;
}

void SpareLoad::add(const EndpointState& state, Guest guest, std::uint32_t uncached, Instant now) {
  guest.prefilled = std::max(last_prefill(), now) +
                    from_seconds(margin_on_prefill * uncached / prefill_rate(state));
  guests_.push_back(std::move(guest));
  ++held_;
}

void SpareLoad::answered(const Doorbell& guest, bool streamed, Instant now) {
  const auto found =
      std::ranges::find(guests_, &guest, [](const Guest& each) { return each.eviction.get(); });
  if (found == guests_.end()) return;
  if (streamed) {
    found->prefilled = now;
  } else {
    guests_.erase(found);  // The engine is done with it.
  }
}

void SpareLoad::remove(const Doorbell& guest) {
  std::erase_if(guests_, [&](const Guest& each) { return each.eviction.get() == &guest; });
  --held_;
}

void SpareLoad::evict_newest() {
  if (guests_.empty()) return;
  guests_.back().eviction->ring();
  guests_.pop_back();
}

void SpareLoad::make_way(const EndpointState& state, std::optional<std::uint64_t> adapter,
                         double most, Instant now) {
  const bool needs_slot = adapter && lacks_adapter_slot(state, *adapter);
  std::erase_if(guests_, [&](const Guest& guest) {
    const bool is_in_the_way = guest.prefilled > now || (needs_slot && guest.adapter);
    if (is_in_the_way) guest.eviction->ring();
    return is_in_the_way;
  });
  const double slots = state.has_report ? std::min<double>(slots_, most) : 0;
  while (!guests_.empty() && load(state) > slots) evict_newest();
}

void SpareLoad::review(const EndpointState& state, Instant now) {
  const engine::Load& reported = state.reported;
  slots_ = std::max(slots_, reported.running);
  // One request can hold many prompts or a very long one, and must not drive itself out.
  if (guests_.size() == 1 && state.in_flight == 0) return;
  if (reported.cache_use >= cache_to_evict) evict_newest();
  if (guests_.empty() || reported.waiting == 0) return;
  const bool prefills_explain_it =
      last_prefill() + report_period > now || has_live_prefill(state, now);
  if (!prefills_explain_it) {
    slots_ = std::max(reported.running, 1U);
    slots_known_until_ = now + memory_of_slots;
  }
  // Another router's requests, which evict nothing here, may be among those that wait.
  if (!prefills_explain_it || state.foreign_requests > 0) evict_newest();
}

}  // namespace drover::routing
