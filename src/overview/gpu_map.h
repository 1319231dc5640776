#pragma once

#include <vector>

#include "overview/index.h"

namespace drover::overview {

// One for a direct provider that sleeps, and one for each sleeping instance of a launcher.
std::vector<Sleeper> sleepers_in(const Pod& pod);

// Fills in the node's GPUs and occupants.
void map_gpus(const Index& index, const api::Node& node, Node& to);

}  // namespace drover::overview
