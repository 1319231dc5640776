#pragma once

#include <string>

#include "base/clock.h"
#include "evaluation/pods/settings.h"

namespace drover::evaluation {

struct Limits {
  Duration timeout = 168h;   // For all the pods of one run together. 0 for none.
  std::int32_t retries = 5;  // Pods that a run may lose.
  // For what may right itself: an image that cannot be pulled, a missing volume, a refused pod.
  Duration start_deadline = 10min;
  Duration stuck_after = 30s;  // How long a pod may outlast its grace period, or its harness.
};

struct Options {
  Settings settings;
  Limits limits;
  std::string related_image;
  std::string config_namespace;  // Of TrustyAI's ConfigMaps.
  bool beside_trustyai = false;
};

}  // namespace drover::evaluation
