#include "discovery/replica_lease.h"

#include <algorithm>
#include <atomic>

#include "base/log.h"
#include "discovery/replica_address.h"

namespace drover::discovery {
namespace {

constexpr Duration least_time_between_writes = 100ms;
// For what a held request waits on, where models scale to zero.
constexpr Duration least_time_between_wakes = 10ms;
// So that a new leader learns which models were used last.
constexpr Duration elastic_memory = 10min;
constexpr Duration retry_when_forbidden = 30s;
constexpr Duration time_to_leave = 2s;

std::string lease_name_for(std::string_view identity) {
  std::string name = "drover-router-";
  for (const char c : identity) {
    const char lower = to_lower(c);
    name += is_alphanumeric(lower) ? lower : '-';
  }
  return name;
}

std::set<std::string, std::less<>> watched_targets(const routing::RouteTable& table) {
  std::set<std::string, std::less<>> keys;
  for (const auto& [name, pool] : table.pools) {
    for (const routing::Rewrite& rewrite : pool.any->traits->rules.rewrites) {
      if (rewrite.watch.empty()) continue;
      for (const auto& target : rewrite.targets)
        keys.insert(routing::outcome_key(rewrite.watch, target.model));
    }
  }
  return keys;
}

// The on-demand adapters that have any requests of that kind.
std::vector<std::string_view> on_demand_with(const ReplicaReport& report,
                                             std::uint32_t routing::Demand::* kind) {
  std::vector<std::string_view> names;
  for (const auto& [name, demand] : report.demand) {
    if (demand.*kind > 0 && report.idle.contains(name)) names.push_back(name);
  }
  return names;
}

// While a request waits for a slot, it also matters which adapters have fallen idle.
bool is_news_of_adapters(const ReplicaReport& written, const ReplicaReport& current) {
  const auto waiting = on_demand_with(current, &routing::Demand::waiting);
  return waiting != on_demand_with(written, &routing::Demand::waiting) ||
         (!waiting.empty() && on_demand_with(current, &routing::Demand::running) !=
                                  on_demand_with(written, &routing::Demand::running));
}

bool is_busy(const routing::Demand& demand) { return demand.waiting + demand.running > 0; }

routing::ElasticUse elastic_demand(const ReplicaReport& report, const std::string& model) {
  const auto found = report.elastic.find(model);
  return found == report.elastic.end() ? routing::ElasticUse() : found->second;
}

// A model must wake, or one that makes room for it may go to sleep.
bool is_urgent(const ReplicaReport& written, const ReplicaReport& current) {
  return !std::ranges::includes(written.drained, current.drained) ||
         std::ranges::any_of(current.elastic, [&](const auto& entry) {
           const auto& [model, use] = entry;
           return use.waiting > 0 && use.running == 0 &&
                  elastic_demand(written, model).waiting == 0;
         });
}

bool is_news_of_turns(const ReplicaReport& written, const ReplicaReport& current) {
  return std::ranges::any_of(current.elastic, [&](const auto& entry) {
    const routing::ElasticUse before = elastic_demand(written, entry.first);
    return is_busy(before) != is_busy(entry.second) ||
           before.only_spare != entry.second.only_spare ||
           (before.waiting > 0) != (entry.second.waiting > 0);
  });
}

// Whether a controller may be waiting to hear this. Other changes go with the next heartbeat.
bool is_news(const ReplicaReport& written, const ReplicaReport& current) {
  return current.picker != written.picker || is_news_of_adapters(written, current) ||
         is_urgent(written, current) || std::ranges::any_of(current.demand, [&](const auto& entry) {
           return !written.demand.contains(entry.first);
         });
}

}  // namespace

// Raised from any thread. Until it is lowered, raising it again costs one atomic operation.
struct ReplicaLease::Signal : std::enable_shared_from_this<Signal> {
  void raise() {
    if (!raised.exchange(true))
      loop->post([self = shared_from_this()] { self->event.notify_all(); });
  }

  Loop* loop = &Loop::current();
  std::atomic<bool> raised = false;
  Event event;
};

ReplicaLease::ReplicaLease(kube::Manager& manager, ClusterFeed& feed, routing::Balancer& balancer,
                           Options options)
    : client_(&manager.client()),
      feed_(&feed),
      balancer_(&balancer),
      options_(std::move(options)),
      key_{options_.ns, lease_name_for(manager.identity())},
      identity_(manager.identity()),
      news_(std::make_shared<Signal>()),
      progress_(feed.pods(), balancer, [this] { news_->raise(); }) {
  if (options_.picker) options_.picker = advertised_address(*options_.picker);
  if (auto& status = options_.contact.status) status = advertised_address(*status);
  balancer.set_lease_expiry(Instant());
  balancer.on_notable_change([news = news_] { news->raise(); });
  task_.spawn(run());
}

ReplicaLease::~ReplicaLease() { balancer_->on_notable_change(nullptr); }

void ReplicaLease::track(const routing::RouteTable& table) {
  has_standby_ = table.has_standby;
  watched_ = watched_targets(table);
  progress_.track(table);
}

void ReplicaLease::set_contention(bool contended) {
  if (std::exchange(contended_, contended) != contended) news_->raise();
}

void ReplicaLease::withdraw_picker() {
  options_.picker.reset();
  news_->raise();
}

Task<> ReplicaLease::leave() {
  task_.cancel();
  balancer_->set_lease_expiry(Instant());
  if (!may_exist_) co_return;
  // If this fails, the others collect it.
  const kube::Ref lease{kube::Lease::resource, key_};
  std::ignore = co_await with_deadline(now() + time_to_leave, client_->remove(lease));
}

ReplicaReport ReplicaLease::current_report() {
  news_->raised = false;
  feed_->flush();
  return {.ns = feed_->pods().scope().ns,
          .picker = options_.picker,
          .demand = balancer_->demand(),
          .idle = balancer_->idle_times(options_.duration),
          .elastic = balancer_->elastic_use(elastic_memory),
          .drained = progress_.finished(),
          .outcomes = balancer_->outcomes().read(watched_),
          .contact = options_.contact};
}

Task<> ReplicaLease::run() {
  co_await feed_->wait_synced();
  const Duration period = options_.duration / 5;
  Backoff retry(least_time_between_writes, period / 2);
  bool failing = false;
  while (true) {
    const Instant start = now();
    const ReplicaReport report = current_report();
    // Not longer, so that one silent connection leaves time to try another.
    const kube::ApiResult<> renewed = (co_await with_deadline(start + period, renew(report)))
                                          .value_or(fail(Cause::timeout, "timed out"));
    const bool was_failing = std::exchange(failing, !renewed);
    if (renewed) {
      if (was_failing) log::info("this router's Lease is good again", {{"lease", key_.text()}});
      retry.reset();
      co_await wait_for_news(report, start + period);
      continue;
    }
    if (!was_failing) {
      log::warn("cannot keep this router's Lease, without which it uses no pod that may sleep",
                {{"lease", key_.text()}, {"error", renewed.error().message}});
    }
    const bool never_allowed = renewed.error().code == 403 && !may_exist_;
    co_await sleep_for(never_allowed ? retry_when_forbidden : retry.next());
  }
}

Task<> ReplicaLease::wait_for_news(const ReplicaReport& written, Instant heartbeat) {
  const Instant rested = now() + least_time_between_writes;
  bool has_news = false;
  while (true) {
    const Instant looked = now();
    co_await sleep_for(has_standby_ ? least_time_between_wakes : least_time_between_writes);
    // Nothing announces the end of a wait or of a request.
    const bool watchful = contended_ || !on_demand_with(written, &routing::Demand::waiting).empty();
    Instant next = watchful ? std::min(looked + least_time_between_writes, heartbeat) : heartbeat;
    if (has_news) next = rested;
    if (!news_->raised) co_await wait_until(news_->event, next);
    if (now() >= heartbeat) co_return;
    const ReplicaReport current = current_report();
    has_news = is_news(written, current) || (contended_ && is_news_of_turns(written, current));
    if (is_urgent(written, current) || (has_news && now() >= rested)) co_return;
  }
}

Task<kube::ApiResult<>> ReplicaLease::renew(const ReplicaReport& report) {
  const std::string marker(replica_key);
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(options_.duration).count();
  const kube::Lease lease{.metadata = {.name = key_.name,
                                       .ns = key_.ns,
                                       .labels = {{marker, "true"}},
                                       .annotations = {{marker, format_report(report)}}},
                          .spec = {.holder_identity = identity_,
                                   .lease_duration_seconds = static_cast<std::int32_t>(seconds),
                                   .renew_time = kube::MicroTime{wall_now()}}};
  // Others start counting when they see this write, which is later.
  const Instant expiry = now() + options_.duration * 2 / 3;
  const bool might_have_existed = std::exchange(may_exist_, true);
  const auto stored = co_await client_->apply(lease);
  if (!stored) {
    if (stored.error().code == 403) may_exist_ = might_have_existed;
    co_return kube::ApiFailure(stored.error());
  }
  if (stored->metadata.uid != trusted_uid_) {
    balancer_->set_lease_expiry(Instant());
    if (auto caught_up = co_await catch_up(); !caught_up) co_return caught_up;
    trusted_uid_ = stored->metadata.uid;
  }
  balancer_->set_lease_expiry(expiry);
  co_return {};
}

// Drains that ended while we had no Lease did not wait for us, and our pod cache may be too old to
// show them. Those asked for from now on do wait.
Task<kube::ApiResult<>> ReplicaLease::catch_up() {
  const kube::Scope sleepers{.ns = feed_->pods().scope().ns,
                             .labels = std::string(may_sleep_label)};
  const auto is_known = [this](const api::Pod& pod) { return progress_.knows_drains_of(pod); };
  const auto pods = co_await client_->list<api::Pod>(sleepers);
  if (!pods) co_return kube::ApiFailure(pods.error());
  if (!std::ranges::all_of(*pods, is_known)) co_return fail("its view of the pods is out of date");
  feed_->flush();
  co_return {};
}

}  // namespace drover::discovery
