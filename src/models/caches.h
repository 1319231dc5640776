#pragma once

#include <list>

#include "api/config_map.h"
#include "api/namespace.h"
#include "api/node.h"
#include "kube/catch_up.h"
#include "kube/manager.h"
#include "models/plan.h"

namespace drover::models {

// llmaz's own settings. A kind of its own, since its informer holds this one object.
struct GlobalConfig : api::ConfigMap {};
BOOST_DESCRIBE_STRUCT(GlobalConfig, (api::ConfigMap), ())

// The children of one kind. Of each, only a Child is kept.
struct ChildCache {
  ChildCache(kube::Client& client, const kube::Resource& resource, kube::Scope scope,
             kube::Reflector::Decoder decoder);

  kube::Cache cache;
  const kube::Cache::Table* by_owner;
  kube::Reflector reflector;
};

// All that the controller watches. It outlives terms of leadership.
class Caches {
 public:
  explicit Caches(kube::Manager& its_manager);

  Task<> wait_synced();

  // Null if there is none that is labelled as ours.
  std::shared_ptr<const Child> child(const kube::Resource& resource, const kube::Key& key);
  Children children_of(const kube::Ref& owner) const;
  ChildCache& children_of_kind(const kube::Resource& resource);
  kube::Cache& cache_of(const kube::Resource& resource);

  workload::ModelFinder model_finder() const;
  // The operator's settings, as they apply in one namespace.
  workload::Site site_in(const std::string& ns, workload::Site site) const;

  kube::Manager& manager;
  kube::Informer<api::OpenModel>& models;
  kube::Informer<api::BackendRuntime>& runtimes;
  kube::Informer<api::Playground>& playgrounds;
  kube::Informer<api::InferenceService>& services;
  kube::Informer<Pod>& pods;
  kube::Informer<api::Node>& nodes;
  kube::Informer<api::Namespace>& namespaces;
  kube::Informer<GlobalConfig>& config;
  std::list<ChildCache> children;

 private:
  TaskGroup reflectors_;
};

// The Playground or the Service that an object says it belongs to.
kube::Key owner_key(const kube::ObjectMeta& child);

}  // namespace drover::models
