#include "discovery/monitor.h"

#include <algorithm>

#include "base/log.h"
#include "engine/doze.h"

namespace drover::discovery {
namespace {

// Our own counts are exact and instant, so pages only have to reveal others' load and the cache.
constexpr Duration busy_period = 250ms;
// While requests are queued, a page may be what lets them go.
constexpr Duration urgent_period = 50ms;
// And while they wait for an engine to start, its first answer.
constexpr Duration waking_period = 10ms;
constexpr Duration quiet_period = 1s;
constexpr Duration first_pages_apart = 1ms;
constexpr Duration listing_period = 3s;
// An endpoint that is ejected again sooner than this stays out twice as long.
constexpr Duration probation = 1min;

// All monitors wake at the same instants, so that idle ones cost the thread few wake-ups.
Instant next_tick(Duration period) { return now() - (now().time_since_epoch() % period) + period; }

}  // namespace

Monitor::Monitor(std::shared_ptr<routing::Endpoint> endpoint, const engine::Labels& pod_labels,
                 routing::Balancer& balancer, const Options& options, std::function<void()> changed,
                 bool early, Instant first_call)
    : endpoint_(std::move(endpoint)),
      balancer_(&balancer),
      client_(endpoint_->origin(), options.engine_key, options.scraping, pod_labels),
      changed_(std::move(changed)),
      busy_period_(std::max(options.scraping.interval.value_or(busy_period), urgent_period)),
      early_(early),
      next_listing_(first_call) {
  task_.spawn(run());
}

void Monitor::trust() {
  early_ = false;
  trusted_.notify_all();
  if (!models_) changed_();
}

// llama.cpp lists its model while it still loads it.
Task<> Monitor::await_health() {
  while (early_) {
    if (co_await client_.health()) co_return;
    if (early_)
      co_await wait_until(trusted_,
                          next_tick(balancer_->has_waiting() ? waking_period : busy_period));
  }
}

Task<> Monitor::run() {
  if (now() < next_listing_) co_await sleep_until(next_listing_);
  co_await await_health();
  while (true) {
    if (endpoint_->ejected()) co_await recover();
    if (now() >= next_listing_) co_await list_models();
    if (may_doze()) {
      co_await doze();
      continue;
    }
    if (scrape_is_due()) co_await scrape();
    const Instant tick =
        next_tick(balancer_->has_waiting() ? urgent_period : std::min(busy_period_, busy_period));
    co_await sleep_until(models_ ? tick : std::min(tick, next_listing_));
  }
}

void Monitor::rouse() {
  awake_until_ = now() + engine::time_to_doze;
  roused_.notify_all();
}

// The first pages of a crowd are spread a little too, or all would be in memory at once.
Task<> Monitor::doze() {
  const std::uint64_t place = endpoint_->state().address_hash;
  const bool is_first = last_scrape_ == Instant();
  const Instant soon = now() + (first_pages_apart * static_cast<std::int64_t>(place % *crowd_));
  client_.hang_up();
  co_await wait_until(roused_, is_first ? soon : engine::next_turn(*crowd_, place));
  if (now() >= next_scrape_) co_await scrape();
}

// Not after a page that showed load, since that could keep requests waiting once it is stale.
bool Monitor::may_doze() const {
  return crowd_ != nullptr && engine::is_crowd(*crowd_) && now() >= awake_until_ && models_ &&
         !listing_fails_ && !others_busy_ && !endpoint_->ejected() && endpoint_->in_flight() == 0;
}

bool Monitor::scrape_is_due() {
  if (now() < next_scrape_) return false;
  const bool busy = others_busy_ || picks_seen_ != endpoint_->picks() || endpoint_->in_flight() > 0;
  const Duration period = !busy                      ? std::max(quiet_period, busy_period_)
                          : balancer_->has_waiting() ? urgent_period
                                                     : busy_period_;
  return now() + (urgent_period / 2) >= last_scrape_ + period;  // Ticks are never exactly on time.
}

Task<Result<>> Monitor::list_models() {
  auto listed = co_await client_.models();
  next_listing_ = now() + (listed || models_ ? listing_period : first_listing_.next());
  if (!listed && !listing_fails_) {
    log::warn("an endpoint does not list its models", {{"endpoint", endpoint_->address()},
                                                       {"pod", endpoint_->name()},
                                                       {"error", listed.error().message}});
  }
  listing_fails_ = !listed;
  // A frozen engine still accepts connections, and its clients give up before any request fails.
  const bool silent = !listed && listed.error().cause == Cause::timeout;
  if (silent && was_silent_ && models_) endpoint_->eject();
  if (silent && models_) next_listing_ = now();
  was_silent_ = silent;
  const bool differs = listed && (!models_ || *models_ != *listed);
  if (differs) adopt(std::move(*listed));
  if (!std::exchange(was_asked_, true) || differs) changed_();
  if (!listed) co_return Failure(listed.error());
  co_return {};
}

void Monitor::adopt(std::vector<engine::Model> models) {
  // Adapters can come and go all day.
  log::write(
      models_ ? log::Level::debug : log::Level::info, "an endpoint listed its models",
      {{"endpoint", endpoint_->address()}, {"pod", endpoint_->name()}, {"models", models.size()}});
  const auto base = std::ranges::find(models, "", &engine::Model::parent);
  const bool is_sglang =
      base != models.end() && (base->owned_by == "sglang" || engine::is_labelled_sglang(labels));
  balancer_->with_state(*endpoint_, [&](routing::EndpointState& state) {
    state.adapter_prefix = is_sglang ? base->id + ":" : "";
  });
  models_ = std::make_shared<const std::vector<engine::Model>>(std::move(models));
}

void Monitor::forget(const std::function<bool(const engine::Model&)>& is_gone) {
  if (!models_ || std::ranges::none_of(*models_, is_gone)) return;
  auto rest = std::make_shared<std::vector<engine::Model>>(*models_);
  std::erase_if(*rest, is_gone);
  models_ = std::move(rest);
}

Task<> Monitor::scrape() {
  last_scrape_ = now();
  picks_seen_ = endpoint_->picks();
  // Any request of ours that ran at some moment of the scrape may be on the page.
  const std::uint64_t ended_before = picks_seen_ - endpoint_->in_flight();
  const auto load = co_await client_.load();
  const auto ours = static_cast<std::uint32_t>(endpoint_->picks() - ended_before);
  balancer_->report(*endpoint_, load ? std::optional(*load) : std::nullopt, ours);
  others_busy_ = load && load->waiting + load->running > 0;
  was_silent_ = !load && load.error().cause == Cause::timeout;
  if (was_silent_ && models_) next_listing_ = now();
  if (!load) {
    log::debug("an endpoint gave no metrics",
               {{"endpoint", endpoint_->address()}, {"error", load.error().message}});
    next_scrape_ = now() + scrape_retry_.next();
    co_return;
  }
  scrape_retry_.reset();
}

Task<> Monitor::recover() {
  log::warn("ejected an endpoint",
            {{"endpoint", endpoint_->address()}, {"pod", endpoint_->name()}});
  if (now() > last_reinstated_ + probation) ejection_.reset();
  co_await sleep_for(ejection_.next());
  Backoff probes(100ms, 1s);
  bool was_down = false;
  while (true) {
    Result<> answer = co_await client_.health();
    if (answer && models_) answer = co_await list_models();
    if (answer) break;
    was_down = true;
    co_await sleep_for(probes.next());
  }
  // It may have restarted.
  if (was_down) balancer_->with_state(*endpoint_, [](auto& state) { state.prefixes.clear(); });
  scrape_retry_.reset();
  next_scrape_ = last_reinstated_ = now();
  endpoint_->reinstate();
  log::info("reinstated an endpoint",
            {{"endpoint", endpoint_->address()}, {"pod", endpoint_->name()}});
}

}  // namespace drover::discovery
