#include "api/crds.h"

#include "api/inference_pool.h"

namespace drover::api {

std::vector<boost::json::value> all_crds() {
  std::vector<boost::json::value> crds;
  crds.push_back(InferencePool::crd());
  return crds;
}

}  // namespace drover::api
