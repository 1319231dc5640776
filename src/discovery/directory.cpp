#include "discovery/directory.h"

#include <algorithm>

#include "api/adapter_record.h"
#include "engine/doze.h"

namespace drover::discovery {
namespace {

// How long a controller may take to create a pod in place of one that went.
constexpr Duration replacement_grace = 5s;
// Changes that come in a rush share one table.
constexpr Duration least_time_between_tables = 5ms;
// Large tables come less often, so that they take at most a fifth of the thread, and much less
// while no pool has changed and no request waits.
constexpr int builds_between_urgent_tables = 5;
constexpr int builds_between_other_tables = 30;

bool serves(const Monitor& monitor, const std::string& id) {
  return monitor.models() &&
         std::ranges::binary_search(*monitor.models(), id, {}, &engine::Model::id);
}

}  // namespace

Directory::Directory(routing::Balancer& balancer, Options options, Publish publish)
    : balancer_(&balancer), options_(std::move(options)), publish_(std::move(publish)) {
  task_.spawn(run());
  task_.spawn(rouse_pools_in_use());
}

std::shared_ptr<Monitor> Directory::monitor_for(const Pool::Member& member) {
  std::weak_ptr<Monitor>& known = monitors_[member.id];
  std::shared_ptr<Monitor> monitor = known.lock();
  if (!monitor || (member.early && !monitor->is_early())) {
    known = monitor = std::make_shared<Monitor>(
        std::make_shared<routing::Endpoint>(member.name, member.origin), member.facts.labels,
        *balancer_, options_.monitors, [this] { invalidate(); }, member.early, turnstile_.next());
    monitor->doze_among(crowd_);
    crowd_ = monitors_.size();
  }
  if (!member.early && monitor->is_early()) monitor->trust();
  routing::EndpointFacts facts = member.facts;
  if (facts.id.empty()) facts.id = monitor->endpoint()->address();
  if (monitor->labels != facts.labels) {  // An adapter's selector may match now.
    monitor->labels = facts.labels;
    invalidate();
  }
  // A drain is lifted once the adapter has gone, so the table that says so must not come later.
  const auto is_lifted = [&](const std::string& model) {
    return !std::ranges::contains(facts.drained_models, model);
  };
  const bool lifts_drain = balancer_->with_state(*monitor->endpoint(), [&](const auto& state) {
    return std::ranges::any_of(state.facts.drained_models, is_lifted);
  });
  if (lifts_drain && next_rebuild_ <= now()) rebuild();
  balancer_->describe(*monitor->endpoint(), std::move(facts));
  return monitor;
}

void Directory::set_pool(const Pool& pool) {
  std::vector<std::shared_ptr<Monitor>> monitors;
  monitors.reserve(pool.members.size());
  for (const Pool::Member& member : pool.members) monitors.push_back(monitor_for(member));
  std::ranges::sort(monitors);

  const auto [entry, is_new] = pools_.try_emplace({pool.ns, pool.name});
  Tracked& tracked = entry->second;
  if (!is_new && *tracked.traits == pool.traits && tracked.monitors == monitors &&
      tracked.pods_starting == pool.pods_starting && tracked.created == pool.created) {
    return;
  }
  for (const auto& previous : tracked.monitors) {
    if (!previous->models() || std::ranges::binary_search(monitors, previous)) continue;
    for (const engine::Model& model : *previous->models()) {
      if (tracked.departed.size() < engine::most_models_per_engine)
        tracked.departed[model.id] = {model, now()};
    }
  }
  if (*tracked.traits != pool.traits)
    tracked.traits = std::make_shared<const routing::PoolTraits>(pool.traits);
  tracked.created = pool.created;
  tracked.pods_starting = pool.pods_starting;
  tracked.monitors = std::move(monitors);
  pools_changed_ = true;
  invalidate();
}

void Directory::remove_pool(const std::string& ns, const std::string& name) {
  if (pools_.erase({ns, name}) == 0) return;
  pools_changed_ = true;
  invalidate();
}

void Directory::set_adapter(const std::string& ns, Adapter adapter) {
  if (adapters_.set(ns, std::move(adapter))) invalidate();
}

void Directory::remove_adapter(const std::string& ns, const std::string& name) {
  if (!adapters_.remove(ns, name)) return;
  // The engines' last lists would bring the name back.
  const auto is_its = [&](const engine::Model& model) {
    return !model.parent.empty() && api::adapter_of(model.id) == name;
  };
  for (auto& [key, pool] : pools_) {
    if (key.first != ns) continue;
    std::erase_if(pool.departed, [&](const auto& entry) { return is_its(entry.second.model); });
    for (const auto& monitor : pool.monitors) monitor->forget(is_its);
  }
  invalidate();
}

void Directory::open() {
  open_ = true;
  // An earlier run knew what the pools that have no endpoint now were serving.
  for (const auto& [name, holder] : claims_) {
    const auto pool = pools_.find({holder.ns, holder.pool});
    if (pool != pools_.end() && pool->second.monitors.empty())
      pool->second.departed[name] = {{.id = name}, now()};
  }
  invalidate();
}

void Directory::adopt_claims(const routing::NameClaims& stored) {
  routing::NameClaims merged = stored;
  merged.insert(claims_.begin(), claims_.end());
  if (merged == claims_) return;
  claims_ = std::move(merged);
  if (open_) rebuild();
}

void Directory::invalidate() {
  if (!open_) return;
  next_rebuild_ = now();
  invalidated_.notify_all();
}

// A model whose endpoints left is remembered until the pool has settled on serving something else.
// Returns when to look again.
Instant Directory::forget_departed(Tracked& pool) {
  const bool settled =
      !pool.monitors.empty() && !pool.pods_starting &&
      std::ranges::all_of(pool.monitors, [](const auto& m) { return m->models() != nullptr; });
  Instant next = never;
  std::erase_if(pool.departed, [&](const auto& entry) {
    const Departed& departed = entry.second;
    const auto serves_it = [&](const auto& monitor) { return serves(*monitor, departed.model.id); };
    if (std::ranges::any_of(pool.monitors, serves_it)) return true;
    const Instant expiry = departed.when + replacement_grace;
    if (settled && expiry > now()) next = std::min(next, expiry);
    return settled && expiry <= now();
  });
  return next;
}

void Directory::rebuild() {
  std::erase_if(monitors_, [](const auto& entry) { return entry.second.expired(); });
  crowd_ = monitors_.size();
  next_rebuild_ = never;
  pools_changed_ = false;
  bool complete = true;
  std::vector<routing::PoolView> views;
  std::vector<AdapterBook::PodLabels> labels;
  for (auto& [key, pool] : pools_) {
    next_rebuild_ = std::min(next_rebuild_, forget_departed(pool));
    routing::PoolView& view = views.emplace_back(key.first, key.second, pool.created);
    view.pods_starting = pool.pods_starting;
    view.traits = pool.traits;
    labels.emplace_back();
    for (const auto& monitor : pool.monitors) {
      if (monitor->is_early() && !monitor->models()) continue;
      view.members.push_back({monitor->endpoint(), monitor->models()});
      labels.back().push_back(&monitor->labels);
      complete &= monitor->was_asked();
    }
    for (const auto& [id, departed] : pool.departed) view.departed.push_back(departed.model);
  }
  adapters_.apply_to(views, labels);

  // At start-up, until all have answered, the quickest pool would win a name that is due to the
  // oldest.
  routing::NameClaims settled = routing::settle_claims(views, options_.bare_names, claims_);
  was_complete_ |= complete;
  if (!was_complete_)
    std::erase_if(settled, [this](const auto& claim) { return !claims_.contains(claim.first); });
  if (settled != claims_) claims_changed.notify_all();
  claims_ = std::move(settled);

  routing::RouteTable table = routing::build_table(views, claims_);
  table.complete = complete;
  publish_(std::make_shared<const routing::RouteTable>(std::move(table)));
  invalidated_.notify_all();  // `run` may be waiting for a time that has just changed.
}

Task<> Directory::rouse_pools_in_use() {
  while (true) {
    while (!engine::is_crowd(crowd_)) co_await invalidated_.wait();
    co_await sleep_for(2 * engine::doze_tick);
    for (auto& [key, pool] : pools_) {
      std::uint64_t picks = 0;
      for (const auto& monitor : pool.monitors) picks += monitor->endpoint()->picks();
      if (std::exchange(pool.picks, picks) == picks) continue;
      for (const auto& monitor : pool.monitors) monitor->rouse();
    }
  }
}

Task<> Directory::run() {
  while (true) {
    while (now() < next_rebuild_) co_await wait_until(invalidated_, next_rebuild_);
    const Instant began = Instant::clock::now();
    rebuild();
    const Duration took = Instant::clock::now() - began;
    co_await sleep_until(began + least_time_between_tables);
    for (int builds = builds_between_urgent_tables; builds <= builds_between_other_tables;
         ++builds) {
      co_await sleep_until(began + (builds * took));
      if (pools_changed_ || balancer_->has_waiting()) break;
    }
  }
}

}  // namespace drover::discovery
