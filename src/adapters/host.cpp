// Watching the engine. host_loads.cpp and host_removals.cpp change what it holds.
#include "adapters/host.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "api/adapter_record.h"
#include "base/log.h"
#include "engine/activity.h"
#include "engine/doze.h"

namespace drover::adapters {
namespace {

using Contact = HostState::Contact;

constexpr Duration listing_timeout = 2s;
// An engine can restart, and lose its adapters, with no change to its pod.
constexpr Duration period_with_adapters = 500ms;
constexpr Duration period_while_awaited = 250ms;
constexpr Duration period_otherwise = 5s;
constexpr int failures_to_withdraw = 3;
constexpr std::size_t most_keys = 16;
// Writes to one object get in each other's way.
constexpr std::size_t most_active_patches = 2;

constexpr Duration measuring_time = 5min;
constexpr Duration first_sample_gap = 500ms;
constexpr Duration sample_gap = 5s;
constexpr std::size_t most_samples = 13;

struct Sample {
  Instant when;
  engine::Activity activity;
};

// Of the requests that ended between the samples, or else of all.
double mean_between(const Sample& first, const Sample& last, double engine::Activity::* sum,
                    double engine::Activity::* count) {
  const double ended = last.activity.*count - first.activity.*count;
  if (ended > 0) return (last.activity.*sum - first.activity.*sum) / ended;
  return last.activity.*sum / std::max(last.activity.*count, 1.0);
}

Measure measure_between(const Sample& first, const Sample& last) {
  using engine::Activity;
  const auto tokens = [](const Activity& at) {
    return (2 * at.prompt_tokens) + at.generated_tokens;
  };
  return {.known = true,
          .latency =
              mean_between(first, last, &Activity::queue_seconds, &Activity::queue_count) +
              mean_between(first, last, &Activity::inference_seconds, &Activity::inference_count),
          // An engine that restarted counts from zero again.
          .throughput = std::max(tokens(last.activity) - tokens(first.activity), 0.0) /
                        to_seconds(last.when - first.when)};
}

}  // namespace

Host::Host(HostContext& context, const api::Pod& pod, PodTraits traits)
    : context_(&context),
      pod_{api::Pod::resource, kube::key_of(pod), pod.metadata.uid},
      state_{.pod = pod.metadata.name,
             .traits = std::move(traits),
             .ready = is_awake_and_ready(pod),
             .marked = pod.metadata.annotations.contains(hosting_key),
             .unknown_since = std::max(now(), context.turnstile.next())},
      engine_({.address = state_.traits.engine}),
      sidecar_({.address = {state_.traits.engine.host, state_.traits.sidecar_port}}) {
  tasks_.spawn(watch());
  // Only now: later, a stale cache could bring back a drain that we have finished.
  for (const discovery::Drain& drain : discovery::drains_of(pod.metadata)) {
    if (!is_our_drain(drain)) continue;
    const auto [entry, is_new] = state_.leaving.try_emplace(drain.models.front());
    entry->second.tokens.push_back(drain.token);
    entry->second.recorded = true;
    if (is_new) tasks_.spawn(run_removal(entry->first));
  }
  note_names();
}

void Host::update(const api::Pod& pod, PodTraits traits) {
  state_.traits = std::move(traits);
  const bool was_ready = std::exchange(state_.ready, is_awake_and_ready(pod));
  if (was_ready || !state_.ready) return;
  // What it said while it was starting, or before it restarted, is out of date.
  state_.contact = Contact::unknown;
  state_.unknown_since = now();
  list_soon();
}

void Host::offer_key(std::string_view api_key) {
  if (api_key.empty() || std::ranges::contains(keys_, api_key)) return;
  if (keys_.size() == most_keys) keys_.erase(keys_.begin() + 1);
  keys_.emplace_back(api_key);
  if (state_.contact != Contact::silent || state_.silence.reason != reason::unauthorized) return;
  std::ranges::rotate(keys_, keys_.end() - 1);
  state_.contact = Contact::unknown;
  state_.unknown_since = now();
  list_soon();
}

void Host::forget(std::string_view adapter) {
  std::erase_if(state_.setbacks,
                [&](const auto& entry) { return api::adapter_of(entry.first) == adapter; });
}

void Host::note_names() const {
  const auto note = [this](const auto& names) {
    for (const std::string& name : names) context_->note_name(*this, name);
  };
  note(state_.inventory.base_models);
  note(std::views::keys(state_.inventory.adapters));
  note(state_.loading);
  note(std::views::keys(state_.leaving));
  note(std::views::keys(state_.delivered));
  note(std::views::keys(state_.doubts));
  note(std::views::keys(state_.setbacks));
}

void Host::wake(std::string_view name) const {
  context_->wake_adapter({pod_.key.ns, std::string(api::adapter_of(name))});
}

engine::Family Host::family() const {
  return state_.is_sglang() ? engine::Family::sglang : engine::Family::vllm;
}

Duration Host::listing_period() const {
  const bool is_awaited = state_.ready || !state_.leaving.empty();
  if (state_.contact == Contact::unknown || (was_down_ && is_awaited)) return period_while_awaited;
  const bool matters = state_.contact == Contact::silent || !state_.inventory.adapters.empty() ||
                       !state_.doubts.empty();
  return matters && is_awaited ? period_with_adapters : period_otherwise;
}

void Host::rouse() {
  if (may_doze()) list_soon();
  awake_until_ = now() + engine::time_to_doze;
}

bool Host::may_doze() const {
  return engine::is_crowd(context_->hosts) && now() >= awake_until_ &&
         state_.contact == Contact::answering && failed_listings_ == 0 && state_.doubts.empty() &&
         state_.loading.empty() && state_.leaving.empty();
}

Task<> Host::watch() {
  if (now() < state_.unknown_since) co_await sleep_until(state_.unknown_since);
  while (true) {
    ++listings_begun_;
    auto listed = co_await engine_.list(api_key(), listing_timeout);
    for (std::size_t tried = 1; tried < keys_.size(); ++tried) {
      if (listed || listed.error().kind != engine::LoraError::Kind::unauthorized) break;
      std::ranges::rotate(keys_, keys_.begin() + 1);
      listed = co_await engine_.list(api_key(), listing_timeout);
    }
    if (listed) {
      note_listing(std::move(*listed));
    } else {
      note_silence(listed.error());
    }
    ++listings_ended_;
    changed_.notify_all();
    start_loads();
    if (may_doze()) engine_.hang_up();
    // All hosts wake at the same instants, which costs the thread least.
    const Duration period = listing_period();
    const Instant tick =
        may_doze() ? engine::next_turn(context_->hosts, std::hash<std::string>()(pod_.uid))
                   : now() - (now().time_since_epoch() % period) + period;
    while (listings_wanted_ <= listings_begun_ && now() < tick)
      co_await wait_until(listing_wanted_, tick);
  }
}

void Host::list_soon() {
  listings_wanted_ = listings_begun_ + 1;
  listing_wanted_.notify_all();
}

Task<> Host::relist() {
  do {
    list_soon();
    const std::uint64_t wanted = listings_wanted_;
    while (listings_ended_ < wanted) co_await changed_.wait();
  } while (failed_listings_ > 0 && state_.contact != Contact::silent);
}

void Host::note_listing(engine::Inventory inventory) {
  const engine::Inventory before = std::exchange(state_.inventory, std::move(inventory));
  const engine::Inventory& after = state_.inventory;
  const bool was_answering =
      std::exchange(state_.contact, Contact::answering) == Contact::answering;
  failed_listings_ = 0;
  state_.ever_listed = true;
  if (std::exchange(was_down_, false)) {
    // It may have new flags. But an adapter that keeps failing may be what brought it down.
    state_.refused_above = 0;
    std::erase_if(state_.setbacks, [](const auto& entry) { return entry.second.failures == 1; });
  }
  std::erase_if(state_.doubts, [](const auto& entry) { return entry.second <= now(); });
  std::erase_if(state_.delivered, [this](const auto& entry) { return !state_.lists(entry.first); });

  if (before.base_models != after.base_models) {
    note_names();
    for (const std::string& name : before.base_models) wake(name);
  }
  if (!was_answering || before.base_models != after.base_models) context_->wake_users(*this);
  if (before.adapters == after.adapters) return;
  state_.renamed.clear();
  for (const auto& [name, adapter] : after.adapters) {
    if (api::adapter_of(name) != name) state_.renamed.emplace(api::adapter_of(name));
  }
  for (const auto& [one, other] : {std::pair(&before, &after), std::pair(&after, &before)}) {
    for (const auto& [name, adapter] : one->adapters) {
      const auto same = other->adapters.find(name);
      if (same != other->adapters.end() && same->second == adapter) continue;
      context_->note_name(*this, name);
      wake(name);
    }
  }
  if (after.adapters.size() < before.adapters.size()) context_->wake_waiters();
}

void Host::note_silence(const engine::LoraError& error) {
  using enum engine::LoraError::Kind;
  was_down_ |= error.kind == unreachable;
  // A busy engine can be slow to answer, and is none the worse for it.
  const bool is_certain = error.kind == unreachable || error.kind == unauthorized;
  if (!is_certain && ++failed_listings_ < failures_to_withdraw) return;
  const std::string_view why =
      error.kind == unauthorized ? reason::unauthorized : reason::unreachable;
  // The first message stands, since each new one would be a write to every adapter's status.
  if (state_.contact == Contact::silent && state_.silence.reason == why) return;
  if (state_.ready && state_.contact == Contact::answering) {
    log::warn("an engine no longer lists its adapters",
              {{"pod", pod_.key.text()}, {"error", error.message}});
  }
  state_.contact = Contact::silent;
  state_.silence = {why, error.message};
  if (error.kind == unauthorized) state_.silence.message += "; check additionalConfig's api-key";
  context_->wake_users(*this);
}

void Host::want_measure() {
  measure_until_ = now() + measuring_time;
  if (!measuring_.empty()) return;
  state_.measure.reset();
  state_.measure_asked = now();
  measuring_.spawn(measure());
}

Task<> Host::measure() {
  std::deque<Sample> samples;
  while (now() < measure_until_) {
    const auto page = co_await engine_.metrics_page(api_key(), listing_timeout);
    if (const auto activity = page ? engine::parse_activity(*page) : std::nullopt) {
      if (samples.size() == most_samples) samples.pop_front();
      samples.push_back({now(), *activity});
    } else {
      samples.clear();
    }
    if (samples.size() == 1) {
      co_await sleep_for(first_sample_gap);
      continue;
    }
    const Measure latest =
        samples.empty() ? Measure() : measure_between(samples.front(), samples.back());
    if (!std::exchange(state_.measure, latest)) context_->wake_users(*this);
    co_await sleep_for(sample_gap);
  }
}

Task<kube::ApiResult<>> Host::annotate(std::string key, boost::json::value value) {
  while (active_patches_ == most_active_patches) co_await patch_ended_.wait();
  boost::json::object annotations;
  annotations[key] = std::move(value);
  kube::Patch change;
  change.body.set_at_pointer("/metadata/annotations", std::move(annotations));
  ++active_patches_;
  const auto written = co_await context_->client.patch(pod_, std::move(change));
  --active_patches_;
  patch_ended_.notify_all();
  co_return written.transform([](auto&&) {});
}

}  // namespace drover::adapters
