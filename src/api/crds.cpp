#include "api/crds.h"

#include "api/attachments.h"
#include "api/fma.h"
#include "api/inference_pool.h"
#include "api/lm_eval_job.h"
#include "api/model_adapter.h"
#include "api/playground.h"
#include "api/quality_gate.h"

namespace drover::api {

std::vector<boost::json::value> all_crds() {
  std::vector<boost::json::value> crds;
  crds.push_back(InferencePool::crd());
  crds.push_back(InferenceObjective::crd(InferenceObjective::resource));
  crds.push_back(InferenceObjective::crd(ExperimentalObjective::resource));
  crds.push_back(InferenceModelRewrite::crd(InferenceModelRewrite::resource));
  crds.push_back(InferenceModelRewrite::crd(ExperimentalRewrite::resource));
  crds.push_back(ModelAdapter::crd());
  crds.push_back(OpenModel::crd());
  crds.push_back(BackendRuntime::crd());
  crds.push_back(Playground::crd());
  crds.push_back(InferenceService::crd());
  crds.push_back(InferenceServerConfig::crd());
  crds.push_back(LauncherConfig::crd());
  crds.push_back(LauncherPopulationPolicy::crd());
  crds.push_back(LMEvalJob::crd());
  crds.push_back(QualityGate::crd());
  return crds;
}

}  // namespace drover::api
