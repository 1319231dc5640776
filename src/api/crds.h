#pragma once

#include <vector>

#include <boost/json/value.hpp>

namespace drover::api {

// Every CRD that Drover defines, ready for kube::install_crd.
std::vector<boost::json::value> all_crds();

}  // namespace drover::api
