#pragma once

#include <string_view>

#include "workload/render.h"
#include "workload/wishes.h"

// A replica that sleeps is a pair of dual pods: a requester that holds the GPUs and comes and goes,
// and a provider that runs the engine and stays.
namespace drover::workload {

inline bool is_accelerator(std::string_view resource) {
  return resource.ends_with("/gpu") || resource.ends_with("/tpu") || resource.ends_with("/gaudi");
}

// Whether requests set its `replicas`, from zero.
inline bool scales_to_zero(const api::Playground& playground) {
  return playground.spec.elastic_config && playground.spec.elastic_config->min_replicas == 0;
}

// The requester's template for a finished one of an engine, which it carries as its patch.
// Reason: InvalidAnnotation.
Checked<boost::json::object> requester_for(boost::json::object engine_pod,
                                           const api::InferenceService& service,
                                           const Wishes& wishes, const Site& site);

}  // namespace drover::workload
