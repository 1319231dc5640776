#include "adapters/reconciler.h"

#include <algorithm>

#include "adapters/writes.h"
#include "base/log.h"
#include "kube/finalizer.h"

namespace drover::adapters {
namespace {

// A load that is over by then costs one status write instead of two.
constexpr Duration patience_with_progress = 250ms;
constexpr Duration patience_on_demand = 3s;  // An eviction comes first.
// An adapter with requests keeps a new slot this long, or two could take turns and serve nobody.
constexpr Duration least_stay = 2s;
// Time alone can make an adapter fit to evict.
constexpr Duration waiters_period = 500ms;
constexpr Duration pause_for_each_waiter = 1ms;

std::vector<kube::Key> namespace_if_on_demand(const kube::AnyObject& adapter) {
  if (!api::is_on_demand(*adapter.as<api::ModelAdapter>())) return {};
  return {kube::Key{adapter.metadata->ns}};
}

}  // namespace

Reconciler::Reconciler(const Surroundings& around)
    : around_(around),
      controller_("adapters", around.adapters.cache(), {.workers = 16}),
      adapters_seen_(around.adapters.cache()),
      on_demand_(&around.adapters.cache().add_index("on-demand", namespace_if_on_demand)),
      context_(make_context()),
      fleet_(context_, {around.adapters, around.pods, around.pools}),
      services_(around.manager.client(),
                {around.adapters, around.pods, around.services, around.slices},
                [this](const kube::Key& key) { controller_.wake(key); }),
      router_changes_(around.routers.on_change([this] { follow_routers(); })) {
  controller_.set_reconciler([this](kube::Key key) { return counted_pass(std::move(key)); });
  follow_routers();
}

HostContext Reconciler::make_context() {
  const auto wake_waiters = [this] {
    room_changed_ = true;
    waiters_due_.notify_all();
  };
  const auto served_as = [this](const kube::Key& loaded) {
    const auto adapter =
        around_.adapters.get({loaded.ns, std::string(api::adapter_of(loaded.name))});
    const auto record = adapter ? api::ServingRecord::of(*adapter) : std::nullopt;
    return record && record->loaded_name(adapter->metadata.name) == loaded.name ? adapter : nullptr;
  };
  const auto wake_adapter = [this](const kube::Key& key) {
    if (around_.adapters.get(key)) {
      controller_.wake(key);
    } else {
      strays_.insert(key);
      waiters_due_.notify_all();
    }
  };
  return {.client = around_.manager.client(),
          .routers = around_.routers,
          .metrics = around_.metrics,
          .wake_adapter = wake_adapter,
          .wake_waiters = wake_waiters,
          .served_as = served_as};
}

Task<> Reconciler::run() {
  TaskGroup others;
  others.spawn(services_.run());
  others.spawn(wake_waiters_in_turn());
  co_await controller_.run();
}

void Reconciler::follow_routers() {
  ++context_.router_changes;
  context_.routers_changed.notify_all();
  const auto exists = [this](const kube::Key& key) { return around_.adapters.get(key) != nullptr; };
  auto changed = usage_.update(around_.routers.demand(), around_.routers.last_uses(), exists);
  for (const kube::Key& key : changed) {
    const auto adapter = around_.adapters.get(key);
    if (!adapter) continue;
    for (const std::string& pod : adapter->status.instances) fleet_.rouse({key.ns, pod});
  }
  std::erase_if(changed, [this](const kube::Key& key) {
    const auto adapter = around_.adapters.get(key);
    return !adapter || !api::is_on_demand(*adapter);
  });
  if (changed.empty()) return;
  wake_waiters_in_order();
  for (const kube::Key& key : changed) controller_.wake(key);
}

// The one that has waited longest chooses first, so none starves.
void Reconciler::wake_waiters_in_order() {
  std::vector<std::pair<kube::Key, Instant>> line(waiters_.begin(), waiters_.end());
  std::ranges::sort(line, {}, [](const auto& waiter) { return waiter.second; });
  for (const auto& [key, since] : line) controller_.wake(key);
}

Task<> Reconciler::wake_waiters_in_turn() {
  while (true) {
    while (!room_changed_ && strays_.empty() && waiters_.empty()) co_await waiters_due_.wait();
    if (!room_changed_ && strays_.empty())
      co_await wait_until(waiters_due_, now() + waiters_period);
    for (const kube::Key& key : std::exchange(strays_, {})) {
      if (!around_.adapters.get(key)) clear_up_after(key);
    }
    const bool time_may_help = usage_.has_demand() && !on_demand_->entries.empty();
    if (!std::exchange(room_changed_, false) && !time_may_help) continue;
    wake_waiters_in_order();
    co_await sleep_for(waiters_.size() * pause_for_each_waiter);
  }
}

std::optional<Victim> Reconciler::victim_on(const HostState& host, const Observed& seen) const {
  std::optional<Victim> best;
  for (const auto& entry : host.inventory.adapters) {
    const std::string& name = entry.first;
    const kube::Key key{seen.adapter->metadata.ns, std::string(api::adapter_of(name))};
    const auto owner = around_.adapters.get(key);
    if (!owner || owner.get() == seen.adapter || !api::is_on_demand(*owner) ||
        host.leaving.contains(name) || host.loading.contains(name)) {
      continue;
    }
    const Usage::Entry usage = usage_.of(key);
    const auto ours = host.delivered.find(name);
    const Instant loaded = ours != host.delivered.end() ? ours->second.when : Instant();
    Victim victim{.name = name, .requests = usage.demand.waiting + usage.demand.running};
    if (victim.requests > 0 && now() < loaded + least_stay) continue;
    victim.last_used = victim.requests > 0 ? loaded : std::max(loaded, usage.last_used);
    if (owner->status.instances.size() > 1) {
      const std::size_t replicas =
          std::ranges::count_if(owner->status.instances, [&](const std::string& pod) {
            const Host* holder = fleet_.find({key.ns, pod});
            return holder != nullptr && !holder->state().leaving.contains(name);
          });
      const Wish wish = read_wish(*owner, around_.scheduler).value_or(Wish());
      victim.spare = replicas > std::max<std::size_t>(wish.replicas_for(usage.recent_peak()), 1);
    }
    if (!best || victim.order() < best->order()) best = std::move(victim);
  }
  return best;
}

Observed Reconciler::observe(const api::ModelAdapter& adapter, const Memory& memory) {
  const kube::Key key = kube::key_of(adapter);
  const auto waiter = waiters_.find(key);
  Observed seen{.adapter = &adapter,
                .wish = read_wish(adapter, around_.scheduler),
                .record = memory.record,
                .pods = fleet_.view_for(adapter),
                .demand = usage_.of(key).demand,
                .service_trouble = services_.trouble_of(adapter),
                .now = now(),
                .wall_time = wall_now(),
                .wanting_room_since = waiter != waiters_.end() ? waiter->second : never,
                .deleting_since = memory.deleting,
                .dice = context_.random()};
  if (!seen.wish || (seen.wish->on_demand && seen.demand == routing::Demand())) return seen;
  for (PodView& pod : seen.pods) {
    if (!pod.is_candidate()) continue;
    const HostState& host = *pod.host;
    if (needs_metrics(seen.wish->scheduler)) fleet_.host({key.ns, host.pod}).want_measure();
    if (on_demand_->entries.contains({key.ns}) &&
        host.committed() >= host.slots(seen.wish->on_demand))
      pod.victim = victim_on(host, seen);
  }
  return seen;
}

void Reconciler::act_on_engines(const Observed& seen, const Plan& todo) {
  const api::ModelAdapter& adapter = *seen.adapter;
  const std::string& ns = adapter.metadata.ns;
  for (const Removal& removal : todo.removals) fleet_.host({ns, removal.pod}).remove(removal.name);
  for (const Load& load : todo.loads) {
    Host& host = fleet_.host({ns, load.pod});
    if (!load.victim.empty()) {
      host.remove(load.victim);
      around_.metrics.evictions.Increment();
    }
    host.load({.weights = load.weights,
               .edition = edition_of(adapter),
               .api_key = std::string(api_key_of(adapter)),
               .secret = adapter.spec.credentials_secret_ref.name,
               .config = adapter.spec.additional_config,
               .timeout = seen.wish->load_timeout,
               .slots = load.overcommits ? SIZE_MAX : host.state().slots(seen.wish->on_demand)});
  }
}

void Reconciler::clear_up_after(const kube::Key& key) {
  const std::vector<PodView> pods = fleet_.view_of_name(key);
  for (const Removal& stray : plan_strays(key.name, pods))
    fleet_.host({key.ns, stray.pod}).remove(stray.name);
  for (const PodView& pod : pods) fleet_.host({key.ns, pod.host->pod}).forget(key.name);
  memories_.erase(key);
  waiters_.erase(key);
  usage_.forget(key);
}

Task<kube::ApiResult<>> Reconciler::write(const api::ModelAdapter& adapter, const Plan& todo) {
  kube::Client& client = around_.manager.client();
  const kube::Key key = kube::key_of(adapter);
  kube::ObjectMeta metadata = adapter.metadata;
  std::string replaced = metadata.resource_version;
  if (todo.status) {
    if (auto done = co_await write_status(client, metadata, *todo.status); !done) co_return done;
    for (const kube::Notice& notice : todo.notices)
      around_.manager.events().record(kube::ref(adapter), notice);
    if (replaced != metadata.resource_version) co_await adapters_seen_.past(key, replaced);
    replaced = metadata.resource_version;
  }
  if (todo.record) {
    if (auto done = co_await write_record(client, metadata, *todo.record); !done) co_return done;
    if (todo.switches && !api::is_on_demand(adapter)) {
      around_.manager.events().record(
          kube::ref(adapter),
          {kube::Notice::Type::normal, "Swapped", "Load", "routers now use the new artifact"});
    }
    if (replaced != metadata.resource_version) co_await adapters_seen_.past(key, replaced);
  }
  if (!todo.release) co_return {};
  auto released = co_await kube::remove_finalizer(client, api::ModelAdapter::resource, metadata,
                                                  std::string(finalizer));
  if (released) co_await adapters_seen_.past(key, replaced);
  co_return released;
}

Task<kube::ApiResult<kube::Next>> Reconciler::reconcile(kube::Key key) {
  const auto adapter = around_.adapters.get(key);
  if (!adapter) {
    clear_up_after(key);
    co_return kube::Next::on_change();
  }
  Memory& memory = memories_[key];
  if (memory.uid != adapter->metadata.uid) memory = {adapter->metadata.uid};
  if (auto record = api::ServingRecord::of(*adapter)) memory.record = std::move(record);
  if (!std::exchange(memory.on_demand, api::is_on_demand(*adapter)) && memory.on_demand)
    context_.wake_waiters();  // Its slots can be had now.
  if (adapter->metadata.deletion_timestamp) memory.deleting = std::min(memory.deleting, now());

  Plan todo;
  {
    const Observed seen = observe(*adapter, memory);
    todo = plan(seen);
    act_on_engines(seen, todo);
  }
  services_.wake(key);  // An instance's address can change while its name stays.
  if (!todo.wants_room) {
    waiters_.erase(key);
  } else if (waiters_.try_emplace(key, now()).second && waiters_.size() == 1) {
    waiters_due_.notify_all();
  }
  memory.provisional = todo.provisional ? std::min(memory.provisional, now()) : never;
  // But routers hold no request while it says Failed.
  const bool is_routine = memory.on_demand && adapter->status.phase == "Idle";
  const Duration patience = is_routine ? patience_on_demand : patience_with_progress;
  if (todo.provisional && now() < memory.provisional + patience) {
    todo.status.reset();
    todo.again = std::min(todo.again, memory.provisional + patience);
  }

  if (auto written = co_await write(*adapter, todo); !written && !written.error().not_found())
    co_return kube::ApiFailure(std::move(written).error());
  co_return todo.again == never ? kube::Next::on_change() : kube::Next::after(todo.again - now());
}

Task<kube::ApiResult<kube::Next>> Reconciler::counted_pass(kube::Key key) {
  auto next = co_await reconcile(key);
  const char* result = "settled";
  if (next && next->delay) result = "requeued";
  if (!next) result = next.error().conflict() ? "conflict" : "error";
  count_result(around_.metrics.reconciles, result);
  log::debug("reconciled an adapter", {{"adapter", key.text()}, {"result", result}});
  co_return next;
}

}  // namespace drover::adapters
