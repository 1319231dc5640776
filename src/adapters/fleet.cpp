#include "adapters/fleet.h"

#include <algorithm>
#include <ranges>

#include "api/adapter_record.h"

namespace drover::adapters {
namespace {

constexpr Duration sweep_period = 10s;
constexpr Duration sweep_period_for_each = 25ms;

bool selects_pod(const api::ModelAdapter& adapter, const api::Pod& pod) {
  return kube::matches(adapter.spec.pod_selector, pod.metadata.labels);
}

bool lists_pod(const api::ModelAdapter& adapter, const api::Pod& pod) {
  return std::ranges::contains(adapter.status.instances, pod.metadata.name);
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

Fleet::Fleet(HostContext& context, Caches caches) : context_(&context), caches_(caches) {
  context.wake_users = [this](const Host& host) {
    if (const auto pod = caches_.pods.get(host.pod().key)) wake_users(*pod, &host.state());
  };
  pod_changes_ = caches_.pods.on_change(
      [this](const auto& before, const auto& after) { follow(before.get(), after.get()); });
  sweeper_.spawn(sweep());
}

Host* Fleet::add(const api::Pod& pod) {
  auto traits = traits_of(pod);
  if (!traits) return nullptr;
  auto host = std::make_unique<Host>(*context_, pod, std::move(*traits));
  context_->hosts = hosts_.size() + 1;
  return hosts_.insert_or_assign(kube::key_of(pod), std::move(host)).first->second.get();
}

bool Fleet::is_pooled(const api::Pod& pod) const {
  return std::ranges::any_of(caches_.pools.list(pod.metadata.ns),
                             [&](const auto& pool) { return api::selects(*pool, pod.metadata); });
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
  for (const auto& adapter : caches_.adapters.list(ns)) {
    if (selects_pod(*adapter, pod) || lists_pod(*adapter, pod))
      context_->wake_adapter(kube::key_of(*adapter));
  }
}

void Fleet::rouse(const kube::Key& pod) {
  if (const auto known = hosts_.find(pod); known != hosts_.end()) known->second->rouse();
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
  if (bears_our_traces(*after) || (is_pooled(*after) && !caches_.adapters.list(key.ns).empty()))
    add(*after);
}

std::vector<PodView> Fleet::view_for(const api::ModelAdapter& adapter) {
  std::vector<PodView> views;
  const std::string_view api_key = api_key_of(adapter);
  for (const auto& pod : caches_.pods.list(adapter.metadata.ns)) {
    const bool selected = selects_pod(adapter, *pod);
    const auto known = hosts_.find(kube::key_of(*pod));
    Host* host = known != hosts_.end() ? known->second.get() : nullptr;
    if (host == nullptr && (selected || lists_pod(adapter, *pod) || is_pooled(*pod)))
      host = add(*pod);
    if (host == nullptr) continue;
    if (!api_key.empty() && (selected || lists_pod(adapter, *pod))) host->offer_key(api_key);
    views.push_back({&host->state(), selected});
  }
  return views;
}

std::vector<PodView> Fleet::view_of(const std::string& ns) const {
  std::vector<PodView> views;
  for (auto it = hosts_.lower_bound({ns, ""}); it != hosts_.end() && it->first.ns == ns; ++it)
    views.push_back({&it->second->state()});
  return views;
}

Task<> Fleet::sweep() {
  const auto is_needless = [this](const Hosts::value_type& entry) {
    const auto& [key, host] = entry;
    const HostState& state = host->state();
    const auto pod = caches_.pods.get(key);
    const auto adapters = caches_.adapters.list(key.ns);
    const auto is_user = [&](const auto& adapter) {
      return selects_pod(*adapter, *pod) || lists_pod(*adapter, *pod) ||
             !state.names_of(adapter->metadata.name).empty();
    };
    if (!state.loading.empty() || !state.leaving.empty() || !state.doubts.empty() ||
        (state.marked && !state.ever_listed) || std::ranges::any_of(adapters, is_user)) {
      host->mend_mark();
      return false;
    }
    if (state.marked) host->unmark();
    return !state.marked && (adapters.empty() || !is_pooled(*pod));
  };
  while (true) {
    co_await sleep_for(std::max<Duration>(sweep_period, hosts_.size() * sweep_period_for_each));
    std::erase_if(hosts_, is_needless);
    context_->hosts = hosts_.size();
  }
}

}  // namespace drover::adapters
