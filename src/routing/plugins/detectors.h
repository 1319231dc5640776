#pragma once

#include <memory>

#include "routing/flow_options.h"
#include "routing/plugins/step.h"

namespace drover::routing::plugins {

// A saturation detector, which a profile may also use as a filter.
struct DetectorPlugin {
  Detector detector;
  std::shared_ptr<Step> filter;
};

// By name.
StringMap<DetectorPlugin> read_detectors(Catalog& catalog);

}  // namespace drover::routing::plugins
