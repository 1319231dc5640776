#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "adapters/host.h"
#include "adapters/matches.h"

namespace drover::adapters {

// A Host for each pod that matters: one that an adapter selects or lists, one that we have loaded
// into, and those of the pools beside them, whose base models' names an adapter must not take.
class Fleet {
 public:
  // It sets the context's `wake_users` and `note_name`, and needs its `wake_adapter`.
  Fleet(HostContext& context, Stores stores);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;

  // The hosts that it selects or lists, which are added if need be, and those that know its name.
  std::vector<PodView> view_for(const api::ModelAdapter& adapter);
  std::vector<PodView> view_of_name(const kube::Key& adapter) const;

  void rouse(const kube::Key& pod) const;

  Host& host(const kube::Key& pod) { return *hosts_.at(pod); }
  Host* find(const kube::Key& pod) const;  // Or null.

 private:
  void follow(const api::Pod* before, const api::Pod* after);
  Host* host_for(const api::Pod& pod);
  void add_pods_of(const api::InferencePool& pool);
  void note_name(const Host& host, std::string_view name);
  void wake_users(const api::Pod& pod, const HostState* state);
  bool is_in_use(const kube::Key& pod, const HostState& state) const;
  Task<> sweep();

  HostContext* context_;
  Stores stores_;
  Matches matches_;
  std::map<kube::Key, std::unique_ptr<Host>> hosts_;
  std::set<std::string> surveyed_;  // The namespaces whose pooled pods all have hosts.
  // A hash of an adapter's key, and a pod whose host has known that name since the last sweep.
  std::set<std::pair<std::size_t, std::string>> names_;
  kube::Subscription pod_changes_;
  kube::Subscription pool_changes_;
  TaskGroup sweeper_;
};

}  // namespace drover::adapters
