// A Host's removals: record a drain on the pod, wait for the routers, unload, and lift the drain.
#include <algorithm>

#include "adapters/host.h"
#include "api/adapter_record.h"
#include "base/log.h"
#include "routing/table.h"

namespace drover::adapters {
namespace {

constexpr Duration longest_drain = 10min;
constexpr Duration unload_timeout = 10s;
constexpr std::size_t most_active_unloads = 8;
constexpr Duration longest_wait_for_status = 5s;
constexpr Duration lull_period = 500ms;  // Routers report a first request sooner.

}  // namespace

void Host::remove(const std::string& name) {
  if (!state_.leaving.try_emplace(name).second) return;
  context_->note_name(*this, name);
  if (std::erase_if(queued_, [&](const LoadJob& job) { return job.weights.name == name; }) > 0)
    state_.loading.erase(name);
  tasks_.spawn(run_removal(name));
  changed_.notify_all();
  wake(name);
  context_->wake_waiters();
}

bool Host::lift_stray_drains(const api::Pod& pod) {
  auto drains = discovery::drains_of(pod.metadata);
  std::erase_if(drains, [this](const discovery::Drain& each) {
    return !is_our_drain(each) || state_.leaving.contains(each.models.front());
  });
  for (const discovery::Drain& each : drains) tasks_.spawn(lift(each));
  return !drains.empty();
}

// One attempt, since the next sweep makes another.
Task<> Host::lift(discovery::Drain drain) {
  std::ignore = co_await annotate(drain.annotation_key(), nullptr);
}

// False if it is not allowed. A pod that has gone takes this host with it.
Task<bool> Host::annotate_until_done(std::string key, boost::json::value value) {
  for (Backoff retry(50ms, 10s);; co_await sleep_for(retry.next())) {
    const auto written = co_await annotate(key, value);
    if (written) co_return true;
    if (written.error().code == 404) continue;
    log::warn("cannot annotate a pod",
              {{"pod", pod_.key.text()}, {"error", written.error().message}});
    if (!is_worth_retrying(written)) co_return false;
  }
}

// Without a drain, routers can only say that the adapter has no request running anywhere.
Task<> Host::wait_for_lull(std::string name) {
  const std::string model = routing::full_name_of(pod_.key.ns, api::adapter_of(name));
  while (is_advertised(name)) co_await sleep_for(lull_period);
  do {
    co_await sleep_for(lull_period);
  } while (context_->routers.demand()[model].running > 0);
}

Task<> Host::wait_for_routers(std::string name) {
  if (state_.leaving[name].tokens.empty()) co_return co_await wait_for_lull(std::move(name));
  const std::string token = state_.leaving[name].tokens.front();
  // An engine that has lost the adapter is running no request for it.
  while (state_.lists(name) || state_.contact != HostState::Contact::answering) {
    const std::uint64_t seen = context_->router_changes;
    const auto drained = co_await context_->routers.is_drained(pod_.key, token);
    if (drained ? *drained : drained.error().code == 403) co_return;
    if (seen == context_->router_changes)
      co_await wait_until(context_->routers_changed, now() + 1s);
  }
}

Task<> Host::unload_until_gone(std::string name) {
  for (Backoff retry(1s, 30s);; co_await sleep_for(retry.next())) {
    while (state_.contact != HostState::Contact::answering ||
           active_unloads_ == most_active_unloads) {
      co_await changed_.wait();
    }
    if (!state_.lists(name)) co_return;
    ++active_unloads_;
    const auto unloaded = co_await engine_.unload(family(), name, api_key(), unload_timeout);
    --active_unloads_;
    co_await relist();
    count_result(context_->metrics.unloads, state_.lists(name) ? "failure" : "success");
    if (!state_.lists(name)) co_return;
    state_.leaving[name].stuck = true;
    start_loads();
    log::warn("an adapter failed to unload",
              {{"adapter", name},
               {"pod", pod_.key.text()},
               {"error", unloaded ? "it is still listed" : unloaded.error().message}});
  }
}

// Those of an on-demand adapter will be wanted again, so they may stay as a cache.
Task<> Host::clear_files(std::string name) {
  const auto adapter = context_->served_as({pod_.key.ns, name});
  const bool may_return =
      adapter && api::is_on_demand(*adapter) && !adapter->metadata.deletion_timestamp;
  auto call = may_return ? sidecar_.release(name, api_key(), unload_timeout)
                         : sidecar_.discard(name, api_key(), unload_timeout);
  std::ignore = co_await call;
}

bool Host::is_advertised(const std::string& name) const {
  const auto adapter = context_->served_as({pod_.key.ns, name});
  return adapter && std::ranges::contains(adapter->status.instances, state_.pod);
}

Task<> Host::run_removal(std::string name) {
  HostState::Leaving& leaving = state_.leaving[name];
  if (!leaving.recorded) {
    const discovery::Drain drain{fmt::format("{}{:016x}", drain_token_start, context_->random()),
                                 {name}};
    const bool written =
        co_await annotate_until_done(drain.annotation_key(), boost::json::value(name));
    if (written) leaving.tokens.push_back(drain.token);
    leaving.recorded = true;
    wake(name);
  }
  // A load that was cut short may have landed since the last listing.
  const bool was_loading = state_.loading.contains(name) || state_.doubts.contains(name);
  while (state_.loading.contains(name)) co_await changed_.wait();
  if (was_loading) co_await relist();
  if (!co_await with_deadline(now() + longest_drain, wait_for_routers(name))) {
    log::warn("gave up waiting for an adapter's requests to end",
              {{"adapter", name}, {"pod", pod_.key.text()}});
  }
  co_await unload_until_gone(name);
  if (state_.traits.sidecar != Sidecar::none) co_await clear_files(name);

  // The drain is all that keeps routers away until the status has caught up.
  const Instant deadline = now() + longest_wait_for_status;
  while (is_advertised(name) && now() < deadline) co_await sleep_for(10ms);
  for (const std::string& token : leaving.tokens)
    co_await annotate_until_done(discovery::Drain{token}.annotation_key(), nullptr);
  state_.leaving.erase(name);
  wake(name);
}

}  // namespace drover::adapters
