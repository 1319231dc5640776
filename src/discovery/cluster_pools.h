#pragma once

#include <memory>
#include <set>
#include <vector>

#include "api/inference_pool.h"
#include "api/pod.h"
#include "discovery/directory.h"
#include "kube/store.h"

namespace drover::discovery {

// The endpoints that a pool has among these pods. A pool that we cannot talk to is an error.
Result<Pool> describe_pool(const api::InferencePool& pool,
                           const std::vector<std::shared_ptr<const api::Pod>>& pods);

// Keeps a Directory's pools equal to the InferencePools and pods in two stores.
class ClusterPools {
 public:
  ClusterPools(kube::Store<api::InferencePool>& pools, kube::Store<api::Pod>& pods,
               Directory& directory);

  // Passes on the changes seen so far. That happens by itself on the loop's next turn.
  void flush();

 private:
  void mark(const kube::Key& pool);
  void mark_pools_of(const api::Pod& pod);
  Task<> flush_soon();

  kube::Store<api::InferencePool>* pools_;
  kube::Store<api::Pod>* pods_;
  Directory* directory_;
  std::set<kube::Key> changed_;
  TaskGroup flusher_;
  kube::Subscription pool_changes_;
  kube::Subscription pod_changes_;
};

}  // namespace drover::discovery
