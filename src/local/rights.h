#pragma once

#include <vector>

#include <boost/json/value.hpp>

namespace drover::local {

// The ClusterRole and the Role of a process that runs every component: all the rules in the chart's
// folder rights/, which is built into the program.
std::vector<boost::json::value> drover_roles();

}  // namespace drover::local
