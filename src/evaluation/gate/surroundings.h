#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api/attachments.h"
#include "api/inference_pool.h"
#include "api/model_adapter.h"
#include "api/playground.h"
#include "evaluation/gate/plan.h"
#include "kube/store.h"

namespace drover::gate {

// What the rest of a gate's namespace means for it.
struct Surroundings {
  // The InferencePool that its rewrite belongs to, or "" if that cannot be told.
  std::string pool_for(const api::QualityGate& gate) const;

  // Changes when one of the two names comes to stand for other weights.
  std::string weights_of(const api::QualityGate& gate) const;

  std::optional<Obstacle> obstacle_to(const api::QualityGate& gate) const;

  // The one that it made, if it has.
  std::shared_ptr<const api::InferenceModelRewrite> rewrite_of(const api::QualityGate& gate) const;

  const kube::Store<api::QualityGate>& gates;
  const kube::Store<api::InferencePool>& pools;
  const kube::Store<api::InferenceService>& services;
  const kube::Store<api::ModelAdapter>& adapters;
  const kube::Store<api::InferenceModelRewrite>& rewrites;
  const kube::Store<api::ExperimentalRewrite>& experimental_rewrites;
};

}  // namespace drover::gate
