#include "models/pod.h"

#include "api/dual_pods.h"
#include "workload/dual.h"

namespace drover::models {

bool Pod::is_provider() const { return metadata.labels.contains(api::dual::engine); }

bool Pod::is_asleep() const {
  return is_provider() && !metadata.annotations.contains(api::dual::binding);
}

void Pod::slim() {
  metadata.annotations.erase(api::dual::patch);
  metadata.annotations.share();
  std::erase_if(status.conditions, [](const kube::Condition& each) {
    return each.type != "Ready" && each.type != "PodScheduled";
  });
  status.conditions.shrink_to_fit();
  std::erase_if(status.container_statuses, [](const ContainerStatus& each) {
    return each.ready && !each.state.waiting && !each.state.terminated &&
           !each.last_state.terminated;
  });
  status.container_statuses.shrink_to_fit();
  requests = spec.requests();
  spec.containers = std::vector<api::SizedContainer>();
  spec.init_containers = std::vector<api::SizedContainer>();
  if (!spec.node_name.empty())
    spec = {.node_name = std::string(spec.node_name), .priority = spec.priority};
}

}  // namespace drover::models
