#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "adapters/host.h"
#include "api/inference_pool.h"
#include "kube/store.h"

namespace drover::adapters {

// A Host for each pod that matters: one that an adapter selects or lists, one that we have loaded
// into, and those of the pools beside them, whose base models' names an adapter must not take.
class Fleet {
 public:
  struct Caches {
    kube::Store<api::ModelAdapter>& adapters;
    kube::Store<api::Pod>& pods;
    kube::Store<api::InferencePool>& pools;
  };

  // It sets the context's `wake_users`, and needs its `wake_adapter`.
  Fleet(HostContext& context, Caches caches);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;

  // The hosts of its namespace, after adding those that it needs.
  std::vector<PodView> view_for(const api::ModelAdapter& adapter);
  std::vector<PodView> view_of(const std::string& ns) const;

  void rouse(const kube::Key& pod);

  Host& host(const kube::Key& pod) { return *hosts_.at(pod); }

 private:
  using Hosts = std::map<kube::Key, std::unique_ptr<Host>>;

  void follow(const api::Pod* before, const api::Pod* after);
  Host* add(const api::Pod& pod);
  void wake_users(const api::Pod& pod, const HostState* state);
  bool is_pooled(const api::Pod& pod) const;
  Task<> sweep();

  HostContext* context_;
  Caches caches_;
  Hosts hosts_;
  kube::Subscription pod_changes_;
  TaskGroup sweeper_;
};

}  // namespace drover::adapters
