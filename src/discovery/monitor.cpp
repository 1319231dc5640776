#include "discovery/monitor.h"

#include "base/log.h"

namespace drover::discovery {
namespace {

// Our own counts are exact and instant, so pages only have to reveal others' load and the cache.
constexpr Duration busy_period = 250ms;
constexpr Duration quiet_period = 1s;
constexpr Duration listing_period = 3s;
// An endpoint that is ejected again sooner than this stays out twice as long.
constexpr Duration probation = 1min;

}  // namespace

Monitor::Monitor(std::shared_ptr<routing::Endpoint> endpoint, routing::Balancer& balancer,
                 const std::string& api_key, std::function<void()> changed)
    : endpoint_(std::move(endpoint)),
      balancer_(&balancer),
      client_(endpoint_->origin(), api_key),
      changed_(std::move(changed)) {
  task_.spawn(run());
}

Task<> Monitor::run() {
  Backoff start_up(25ms, 1s);
  while (!co_await list_models()) co_await sleep_for(start_up.next());
  while (true) {
    if (endpoint_->ejected()) co_await recover();
    if (now() >= next_listing_) co_await list_models();
    const bool others_busy = now() >= next_scrape_ && co_await scrape();
    const bool picked = std::exchange(picks_seen_, endpoint_->picks()) != endpoint_->picks();
    co_await sleep_for(others_busy || picked || endpoint_->in_flight() > 0 ? busy_period
                                                                           : quiet_period);
  }
}

Task<Result<>> Monitor::list_models() {
  auto listed = co_await client_.models();
  next_listing_ = now() + listing_period;
  if (!listed && !listing_fails_) {
    log::warn("an endpoint does not list its models", {{"endpoint", endpoint_->address()},
                                                       {"pod", endpoint_->name()},
                                                       {"error", listed.error().message}});
  }
  listing_fails_ = !listed;
  // A frozen engine still accepts connections, and its clients give up before any request fails.
  const bool silent = !listed && listed.error().cause == Cause::timeout;
  if (silent && was_silent_ && models_) endpoint_->eject();
  if (silent) next_listing_ = now();
  was_silent_ = silent;
  const bool differs = listed && (!models_ || *models_ != *listed);
  if (differs) {
    models_ = std::make_shared<const std::vector<engine::Model>>(std::move(*listed));
    log::info("an endpoint listed its models", {{"endpoint", endpoint_->address()},
                                                {"pod", endpoint_->name()},
                                                {"models", models_->size()}});
  }
  if (!std::exchange(was_asked_, true) || differs) changed_();
  if (!listed) co_return Failure(listed.error());
  co_return {};
}

// Whether the engine says that it has requests.
Task<bool> Monitor::scrape() {
  // Any request of ours that ran at some moment of the scrape may be on the page.
  const std::uint64_t ended_before = endpoint_->picks() - endpoint_->in_flight();
  const auto load = co_await client_.load();
  const auto ours = static_cast<std::uint32_t>(endpoint_->picks() - ended_before);
  balancer_->report(*endpoint_, load.value_or(engine::Load()), ours);
  was_silent_ = !load && load.error().cause == Cause::timeout;
  if (was_silent_) next_listing_ = now();
  if (!load) {
    log::debug("an endpoint gave no metrics",
               {{"endpoint", endpoint_->address()}, {"error", load.error().message}});
    next_scrape_ = now() + scrape_retry_.next();
    co_return false;
  }
  scrape_retry_.reset();
  co_return load->waiting + load->running > 0;
}

Task<> Monitor::recover() {
  log::warn("ejected an endpoint",
            {{"endpoint", endpoint_->address()}, {"pod", endpoint_->name()}});
  if (now() > last_reinstated_ + probation) ejection_.reset();
  co_await sleep_for(ejection_.next());
  Backoff probes(100ms, 1s);
  bool was_down = false;
  while (true) {
    if (co_await client_.health() && co_await list_models()) break;
    was_down = true;
    co_await sleep_for(probes.next());
  }
  if (was_down) balancer_->forget_prefixes(*endpoint_);
  scrape_retry_.reset();
  next_scrape_ = last_reinstated_ = now();
  endpoint_->reinstate();
  log::info("reinstated an endpoint",
            {{"endpoint", endpoint_->address()}, {"pod", endpoint_->name()}});
}

}  // namespace drover::discovery
