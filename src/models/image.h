#pragma once

#include <vector>

#include "models/plan.h"

namespace drover::models {

// A new image of Drover's is no reason to restart an engine. So a tier that differs from its
// workload in nothing else keeps the workload's image, while that works and any pod would notice.
void keep_running_images(std::vector<workload::Tier>& tiers, const ServiceSeen& seen,
                         const workload::Models& models);

}  // namespace drover::models
