#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "api/pod.h"
#include "discovery/adapter_feed.h"
#include "discovery/cluster_catalog.h"
#include "discovery/directory.h"
#include "kube/label_index.h"

namespace drover::discovery {

// Keeps a Directory's pools equal to a cluster's pools, their rules, pods and adapters.
class ClusterFeed {
 public:
  struct Options {
    PoolScope scope;
    // If set, these stand in for the pool `scope.ns`/`scope.name`, and only pods are read.
    std::optional<kube::LabelSelector> selector;
    std::vector<std::int32_t> ports;
    std::int32_t llm_server_port = 8000;  // An LLMServerPool names none.
    Duration adapter_timeout = 1min;
  };

  ClusterFeed(kube::Manager& manager, Directory& directory, Options options);
  ClusterFeed(const ClusterFeed&) = delete;
  ClusterFeed& operator=(const ClusterFeed&) = delete;

  // Returns once every kind has been read and passed on, when the directory can be opened.
  Task<> wait_synced();

  // Passes on the changes seen so far. That happens by itself on the loop's next turn.
  void flush();

  kube::Informer<api::Pod>& pods() { return *pods_; }

 private:
  void flush_soon();
  Task<> flush_as_task();
  void mark_pools_of(const api::Pod& pod);
  void adopt(const std::string& ns, std::shared_ptr<const Resolution> resolution);

  Directory* directory_;
  kube::Informer<api::Pod>* pods_;
  std::optional<Catalog> catalog_;
  std::optional<AdapterFeed> adapters_;
  std::map<std::string, std::shared_ptr<const Resolution>> adopted_;  // By namespace.
  kube::SelectorIndex<PoolShape> shapes_;                             // Those of `adopted_`.
  kube::LabelIndex<api::Pod> labelled_;
  std::set<std::string> changed_namespaces_;
  std::set<kube::Key> changed_pools_;
  TaskGroup flusher_;
  Catalog::Changes::Handle catalog_changes_;
  kube::Subscription pod_changes_;
};

}  // namespace drover::discovery
