#include "discovery/cluster_feed.h"

#include <algorithm>

#include "base/log.h"
#include "discovery/cluster_members.h"

namespace drover::discovery {

ClusterFeed::ClusterFeed(kube::Manager& manager, Directory& directory, Options options)
    : directory_(&directory),
      pods_(&manager.informer<api::Pod>(kube::Scope{.ns = options.scope.ns})) {
  const PoolScope& scope = options.scope;
  if (options.selector) {
    const PoolShape stand_in{.ref = {.key = {scope.ns, scope.name}},
                             .selector = std::move(*options.selector),
                             .ports = std::move(options.ports)};
    adopt(scope.ns, std::make_shared<const Resolution>(resolve({stand_in}, {})));
  } else {
    adapters_.emplace(manager, directory, scope.ns, options.adapter_timeout);
    catalog_changes_ = catalog_.emplace(manager, scope, options.llm_server_port)
                           .on_change([this](const std::string& ns) {
                             changed_namespaces_.insert(ns);
                             flush_soon();
                           });
  }
  pod_changes_ = pods_->on_change([this](const auto& before, const auto& after) {
    if (before) {
      labelled_.erase(before->metadata.ns, before->metadata.labels, before.get());
      mark_pools_of(*before);
    }
    if (after) {
      labelled_.add(after->metadata.ns, after->metadata.labels, after.get());
      mark_pools_of(*after);
    }
  });
}

Task<> ClusterFeed::wait_synced() {
  if (catalog_) co_await catalog_->wait_synced();
  if (adapters_) co_await adapters_->wait_synced();
  co_await pods_->wait_synced();
  flush();
}

void ClusterFeed::mark_pools_of(const api::Pod& pod) {
  for (const PoolShape* shape : shapes_.candidates(pod.metadata.ns, pod.metadata.labels)) {
    if (!shape->selects(pod.metadata)) continue;
    changed_pools_.insert(shape->ref.key);
    flush_soon();
  }
}

void ClusterFeed::flush_soon() {
  if (flusher_.empty()) flusher_.spawn(flush_as_task());
}

Task<> ClusterFeed::flush_as_task() {
  flush();
  co_return;
}

void ClusterFeed::adopt(const std::string& ns, std::shared_ptr<const Resolution> resolution) {
  const Resolution nothing;
  const auto known = adopted_.extract(ns);
  const Resolution& before = known ? *known.mapped() : nothing;
  for (const auto& [name, pool] : before.pools) {
    shapes_.erase(ns, pool.shape.selector.match_labels, &pool.shape);
    if (!resolution->pools.contains(name)) directory_->remove_pool(ns, name);
  }
  for (const auto& [name, pool] : resolution->pools) {
    shapes_.add(ns, pool.shape.selector.match_labels, &pool.shape);
    const auto was = before.pools.find(name);
    if (was == before.pools.end() || was->second != pool) changed_pools_.insert(pool.shape.ref.key);
    if (pool.shape.h2c && (was == before.pools.end() || !was->second.shape.h2c)) {
      log::info("a pool speaks HTTP/2, so the picker serves it and the gateway does not",
                {{"pool", pool.shape.ref.key.text()}});
    }
  }
  if (!resolution->pools.empty()) adopted_[ns] = std::move(resolution);
}

void ClusterFeed::flush() {
  for (const std::string& ns : std::exchange(changed_namespaces_, {})) adopt(ns, catalog_->of(ns));
  for (const kube::Key& key : std::exchange(changed_pools_, {})) {
    const auto found = adopted_.find(key.ns);
    if (found == adopted_.end() || !found->second->pools.contains(key.name)) continue;
    const Resolution::Served& pool = found->second->pools.at(key.name);
    auto pods = labelled_.candidates(key.ns, pool.shape.selector.match_labels);
    std::ranges::sort(pods, {}, [](const api::Pod* pod) { return std::tie(pod->metadata.name); });
    directory_->set_pool(describe_pool(pool, pods));
  }
}

}  // namespace drover::discovery
