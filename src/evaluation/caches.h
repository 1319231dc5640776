#pragma once

#include "api/attachments.h"
#include "api/config_map.h"
#include "api/inference_pool.h"
#include "api/model_adapter.h"
#include "api/namespace.h"
#include "api/playground.h"
#include "evaluation/kinds.h"
#include "evaluation/options.h"
#include "evaluation/pods/render.h"
#include "kube/manager.h"

namespace drover::evaluation {

// What the leader watches. Of pods, claims and ConfigMaps, that is only its own.
struct Caches {
  Caches(kube::Manager& manager, const Options& options);

  Task<> wait_synced();

  // The flags, under TrustyAI's ConfigMaps. Complaints about those go to `complaints`.
  Settings settings(std::vector<std::string>* complaints = nullptr) const;
  bool has_default_storage() const;

  // A digest of what the name of the job's model stands for. Empty unless Drover serves it.
  std::string model_identity(const api::LMEvalJob& job) const;

  // Why its answers could come from two sets of weights just now. Empty if they could not.
  std::string change_under_way(const api::LMEvalJob& job) const;

  // Without the parts that take a request.
  Surroundings surroundings_of(const api::LMEvalJob& job) const;

  const Options& options;
  kube::Informer<api::LMEvalJob>& jobs;
  kube::Informer<api::ModelAdapter>& adapters;
  kube::Informer<api::InferencePool>& pools;
  kube::Informer<api::OpenModel>& models;
  kube::Informer<api::Playground>& playgrounds;
  kube::Informer<api::InferenceService>& services;
  kube::Informer<api::InferenceModelRewrite>& rewrites;
  kube::Informer<api::ExperimentalRewrite>& experimental_rewrites;
  kube::Informer<Pod> pods;
  kube::Informer<Claim> claims;
  kube::Informer<StorageClass> storage_classes;
  kube::Informer<api::Namespace> namespaces;
  kube::Informer<api::ConfigMap> operator_config;
  kube::Informer<api::ConfigMap> dsc_config;

 private:
  std::vector<std::string> playgrounds_of(const api::LMEvalJob& job) const;
  std::string identity_of(const kube::Key& model) const;
  std::string weights_of(const kube::Key& model) const;

  TaskGroup following_;
};

}  // namespace drover::evaluation
