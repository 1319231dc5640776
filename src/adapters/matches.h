#pragma once

#include <vector>

#include "api/inference_pool.h"
#include "api/model_adapter.h"
#include "api/pod.h"
#include "kube/label_index.h"
#include "kube/store.h"

namespace drover::adapters {

struct Stores {
  kube::Store<api::ModelAdapter>& adapters;
  kube::Store<api::Pod>& pods;
  kube::Store<api::InferencePool>& pools;
};

// Which adapters and pools select which pods, at a cost that does not grow with their namespace.
// Its answers point into the stores.
class Matches {
 public:
  explicit Matches(Stores stores);
  Matches(const Matches&) = delete;
  Matches& operator=(const Matches&) = delete;

  std::vector<const api::Pod*> pods_of(const api::ModelAdapter& adapter) const;
  std::vector<const api::Pod*> pods_of(const api::InferencePool& pool) const;
  // The adapters that select it, or list it as an instance. One may come twice.
  std::vector<kube::Key> users_of(const api::Pod& pod) const;
  bool is_pooled(const api::Pod& pod) const;

 private:
  kube::LabelIndex<api::Pod> pods_;
  kube::SelectorIndex<api::ModelAdapter> adapters_;
  kube::SelectorIndex<api::InferencePool> pools_;
  kube::Index<api::ModelAdapter> by_instance_;
  std::vector<kube::Subscription> subscriptions_;
};

}  // namespace drover::adapters
