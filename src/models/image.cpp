#include "models/image.h"

#include <algorithm>

namespace drover::models {
namespace {

bool cannot_be_pulled(const ContainerStatus& container) {
  return container.state.waiting && container.state.waiting->reason.contains("Image");
}

// The first container of a pod that runs from our image is the installer, or else the requester.
bool is_stopped_by_our_image(const Pod& pod) {
  // A kubelet reports a failure for the containers of a pod that is deleted or evicted.
  if (pod.metadata.deletion_timestamp || pod.has_ended()) return false;
  for (const ContainerStatus& each : pod.status.init_container_statuses) {
    if (each.name != workload::installer_name) continue;
    const auto& exit = each.last_exit();
    return cannot_be_pulled(each) || (exit && exit->exit_code != 0);
  }
  return pod.status.init_container_statuses.empty() &&
         std::ranges::any_of(pod.status.container_statuses, cannot_be_pulled);
}

}  // namespace

void keep_running_images(std::vector<workload::Tier>& tiers, const ServiceSeen& seen,
                         const workload::Models& models) {
  for (const auto& child : seen.children) {
    if (child->image.empty() || child->image == seen.site.image) continue;
    if (child->replicas == 0 && seen.pods.empty()) continue;
    const auto is_stopped = [&](const auto& pod) {
      return kube::value_of(pod->metadata.annotations, revision_key) == child->revision &&
             is_stopped_by_our_image(*pod);
    };
    if (std::ranges::any_of(seen.pods, is_stopped)) continue;
    workload::Site earlier = seen.site;
    earlier.image = child->image;
    // An earlier release had no user for loaders.
    for (const auto user : {seen.site.cache_user, std::optional<std::int64_t>()}) {
      earlier.cache_user = user;
      auto as_before = workload::tiers_for(*seen.service, models, earlier);
      for (std::size_t index = 0; as_before && index < tiers.size(); ++index) {
        if (revision_of(as_before->at(index)) == child->revision)
          tiers[index] = std::move(as_before->at(index));
      }
    }
  }
}

}  // namespace drover::models
