#pragma once

#include <memory>
#include <vector>

#include "routing/plugins/profile.h"

namespace drover::routing::plugins {

// Gives each profile the part that the profile handler says. Null if there is no profile.
std::unique_ptr<Policy> read_handler(const Settings& root, Catalog& catalog,
                                     const std::vector<Profile>& profiles);

}  // namespace drover::routing::plugins
