#include "adapters/fleet.h"

#include <algorithm>
#include <ranges>

#include "api/adapter_record.h"
#include "base/text.h"

namespace drover::adapters {
namespace {

constexpr Duration sweep_period = 10s;
constexpr Duration sweep_period_for_each = 25ms;

std::size_t hash_of_name(std::string_view ns, std::string_view name) {
  return (StringHash()(ns) * 31) + StringHash()(api::adapter_of(name));
}

bool bears_our_traces(const api::Pod& pod) {
  return pod.metadata.annotations.contains(hosting_key) ||
         std::ranges::any_of(discovery::drains_of(pod.metadata), is_our_drain);
}

// Most changes to a pod, such as our own annotations, mean nothing to any adapter.
bool differs_for_adapters(const api::Pod* before, const api::Pod* after) {
  return before == nullptr || after == nullptr || before->metadata.uid != after->metadata.uid ||
         before->metadata.labels != after->metadata.labels ||
         is_awake_and_ready(*before) != is_awake_and_ready(*after) ||
         traits_of(*before) != traits_of(*after);
}

bool is_same_engine(const Host& host, const api::Pod& pod, const std::optional<PodTraits>& traits) {
  const PodTraits& known = host.state().traits;
  return traits && host.pod().uid == pod.metadata.uid && known.engine == traits->engine &&
         known.sidecar_port == traits->sidecar_port;
}

}  // namespace

Fleet::Fleet(HostContext& context, Stores stores)
    : context_(&context), stores_(stores), matches_(stores) {
  context.wake_users = [this](const Host& host) {
    if (const auto pod = stores_.pods.get(host.pod().key)) wake_users(*pod, &host.state());
  };
  context.note_name = [this](const Host& host, std::string_view name) { note_name(host, name); };
  pod_changes_ = stores_.pods.on_change(
      [this](const auto& before, const auto& after) { follow(before.get(), after.get()); });
  pool_changes_ = stores_.pools.on_change([this](const auto&, const auto& after) {
    if (after && surveyed_.contains(after->metadata.ns)) add_pods_of(*after);
  });
  sweeper_.spawn(sweep());
}

Host* Fleet::find(const kube::Key& pod) const {
  const auto known = hosts_.find(pod);
  return known != hosts_.end() ? known->second.get() : nullptr;
}

// Null if the pod can have no engine now.
Host* Fleet::host_for(const api::Pod& pod) {
  if (Host* known = find(kube::key_of(pod))) return known;
  auto traits = traits_of(pod);
  if (!traits) return nullptr;
  auto host = std::make_unique<Host>(*context_, pod, std::move(*traits));
  context_->hosts = hosts_.size() + 1;
  return hosts_.emplace(kube::key_of(pod), std::move(host)).first->second.get();
}

void Fleet::add_pods_of(const api::InferencePool& pool) {
  for (const api::Pod* pod : matches_.pods_of(pool)) host_for(*pod);
}

void Fleet::note_name(const Host& host, std::string_view name) {
  names_.emplace(hash_of_name(host.pod().key.ns, name), host.pod().key.name);
}

// Those that it hosts go first, since routers are waiting to hear of them.
void Fleet::wake_users(const api::Pod& pod, const HostState* state) {
  const std::string& ns = pod.metadata.ns;
  if (state != nullptr) {
    for (const auto& [name, adapter] : state->inventory.adapters)
      context_->wake_adapter({ns, std::string(api::adapter_of(name))});
    for (const auto& [name, leaving] : state->leaving)
      context_->wake_adapter({ns, std::string(api::adapter_of(name))});
    for (const std::string& name : state->inventory.base_models) context_->wake_adapter({ns, name});
  }
  for (const kube::Key& adapter : matches_.users_of(pod)) context_->wake_adapter(adapter);
}

void Fleet::rouse(const kube::Key& pod) const {
  if (Host* known = find(pod)) known->rouse();
}

void Fleet::follow(const api::Pod* before, const api::Pod* after) {
  if (before != nullptr && after != nullptr &&
      before->status.conditions != after->status.conditions)
    rouse(kube::key_of(*after));  // It may have restarted, too quickly to be seen unready.
  if (!differs_for_adapters(before, after)) return;
  const kube::Key key = kube::key_of(after != nullptr ? *after : *before);
  const auto known = hosts_.find(key);
  const HostState* state = known != hosts_.end() ? &known->second->state() : nullptr;
  for (const api::Pod* pod : {before, after}) {
    if (pod != nullptr) wake_users(*pod, state);
  }
  if (state != nullptr) {
    auto traits = after != nullptr ? traits_of(*after) : std::nullopt;
    if (traits && is_same_engine(*known->second, *after, traits)) {
      known->second->update(*after, std::move(*traits));
      return;
    }
    hosts_.erase(known);
  }
  if (after == nullptr) return;
  if (bears_our_traces(*after) || (surveyed_.contains(key.ns) && matches_.is_pooled(*after)))
    host_for(*after);
}

std::vector<PodView> Fleet::view_for(const api::ModelAdapter& adapter) {
  const std::string& ns = adapter.metadata.ns;
  if (surveyed_.insert(ns).second) {
    for (const auto& pool : stores_.pools.list(ns)) add_pods_of(*pool);
  }
  std::vector<PodView> views;
  const auto use = [&](const api::Pod& pod, bool selected) {
    Host* host = host_for(pod);
    if (host == nullptr) return;
    host->offer_key(api_key_of(adapter));
    views.push_back({&host->state(), selected});
  };
  for (const api::Pod* pod : matches_.pods_of(adapter)) use(*pod, true);
  for (const std::string& name : adapter.status.instances) {
    if (const auto pod = stores_.pods.get({ns, name})) use(*pod, false);
  }
  views.append_range(view_of_name(kube::key_of(adapter)));
  std::ranges::sort(views, {}, [](const PodView& each) {
    return std::pair<std::string_view, bool>(each.host->pod, !each.selected);
  });
  views.erase(std::ranges::unique(views, {}, &PodView::host).begin(), views.end());
  return views;
}

std::vector<PodView> Fleet::view_of_name(const kube::Key& adapter) const {
  std::vector<PodView> views;
  const std::size_t hash = hash_of_name(adapter.ns, adapter.name);
  for (auto it = names_.lower_bound({hash, ""}); it != names_.end() && it->first == hash; ++it) {
    if (const Host* known = find({adapter.ns, it->second})) views.push_back({&known->state()});
  }
  return views;
}

bool Fleet::is_in_use(const kube::Key& pod, const HostState& state) const {
  const auto is_managed = [&](const std::string& name) {
    return stores_.adapters.get({pod.ns, std::string(api::adapter_of(name))}) != nullptr;
  };
  return !state.loading.empty() || !state.leaving.empty() || !state.doubts.empty() ||
         (state.marked && !state.ever_listed) ||
         std::ranges::any_of(std::views::keys(state.inventory.adapters), is_managed) ||
         !matches_.users_of(*stores_.pods.get(pod)).empty();
}

Task<> Fleet::sweep() {
  const auto is_needless = [this](const auto& entry) {
    const auto& [key, host] = entry;
    if (host->lift_stray_drains(*stores_.pods.get(key)) || is_in_use(key, host->state())) {
      host->mend_mark();
      return false;
    }
    if (host->state().marked) host->unmark();
    return !host->state().marked &&
           !(surveyed_.contains(key.ns) && matches_.is_pooled(*stores_.pods.get(key)));
  };
  while (true) {
    co_await sleep_for(std::max<Duration>(sweep_period, hosts_.size() * sweep_period_for_each));
    std::erase_if(surveyed_, [this](const auto& ns) { return stores_.adapters.list(ns).empty(); });
    std::erase_if(hosts_, is_needless);
    context_->hosts = hosts_.size();
    names_.clear();
    for (const auto& host : std::views::values(hosts_)) host->note_names();
  }
}

}  // namespace drover::adapters
