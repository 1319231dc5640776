#pragma once

#include <vector>

#include "routing/plugins/detectors.h"
#include "routing/plugins/profile.h"

namespace drover::routing::plugins {

// `schedulingProfiles`, or else one profile of every filter, scorer and picker. None if the
// configuration says nothing of how to pick.
std::vector<Profile> read_profiles(const Settings& root, Catalog& catalog,
                                   const StringMap<DetectorPlugin>& detectors);

}  // namespace drover::routing::plugins
