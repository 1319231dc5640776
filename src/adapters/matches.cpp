#include "adapters/matches.h"

#include <algorithm>

namespace drover::adapters {
namespace {

const kube::Labels& indexed_labels(const api::Pod& pod) { return pod.metadata.labels; }

const kube::Labels& indexed_labels(const api::InferencePool& pool) {
  return pool.spec.selector.match_labels;
}

const kube::Labels& indexed_labels(const api::ModelAdapter& adapter) {
  static const kube::Labels none;
  return adapter.spec.pod_selector ? adapter.spec.pod_selector->match_labels : none;
}

template <class T, class Index>
kube::Subscription keep_indexed(kube::Store<T>& store, Index& index) {
  return store.on_change([&index](const auto& before, const auto& after) {
    if (before) index.erase(before->metadata.ns, indexed_labels(*before), before.get());
    if (after) index.add(after->metadata.ns, indexed_labels(*after), after.get());
  });
}

std::vector<kube::Key> instance_keys(const api::ModelAdapter& adapter) {
  std::vector<kube::Key> keys;
  keys.reserve(adapter.status.instances.size());
  for (const std::string& pod : adapter.status.instances)
    keys.emplace_back(adapter.metadata.ns, pod);
  return keys;
}

}  // namespace

Matches::Matches(Stores stores)
    : by_instance_(stores.adapters.add_index("instance", instance_keys)) {
  subscriptions_.push_back(keep_indexed(stores.pods, pods_));
  subscriptions_.push_back(keep_indexed(stores.adapters, adapters_));
  subscriptions_.push_back(keep_indexed(stores.pools, pools_));
}

std::vector<const api::Pod*> Matches::pods_of(const api::ModelAdapter& adapter) const {
  auto found = pods_.candidates(adapter.metadata.ns, indexed_labels(adapter));
  std::erase_if(found, [&](const api::Pod* pod) {
    return pod->metadata.ns != adapter.metadata.ns ||
           !kube::matches(adapter.spec.pod_selector, pod->metadata.labels);
  });
  return found;
}

std::vector<const api::Pod*> Matches::pods_of(const api::InferencePool& pool) const {
  auto found = pods_.candidates(pool.metadata.ns, indexed_labels(pool));
  std::erase_if(found, [&](const api::Pod* pod) { return !api::selects(pool, pod->metadata); });
  return found;
}

std::vector<kube::Key> Matches::users_of(const api::Pod& pod) const {
  std::vector<kube::Key> users = by_instance_.keys(kube::key_of(pod));
  for (const auto* adapter : adapters_.candidates(pod.metadata.ns, pod.metadata.labels)) {
    if (adapter->metadata.ns == pod.metadata.ns &&
        kube::matches(adapter->spec.pod_selector, pod.metadata.labels))
      users.push_back(kube::key_of(*adapter));
  }
  return users;
}

bool Matches::is_pooled(const api::Pod& pod) const {
  return std::ranges::any_of(pools_.candidates(pod.metadata.ns, pod.metadata.labels),
                             [&](const auto* pool) { return api::selects(*pool, pod.metadata); });
}

}  // namespace drover::adapters
