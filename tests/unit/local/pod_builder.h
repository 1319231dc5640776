#pragma once

#include "base/yaml.h"
#include "local/pod.h"
#include "tests/support/check.h"

namespace drover::local {

inline Pod pod_with(std::string_view spec_yaml) {
  const std::string text =
      fmt::format("{{metadata: {{name: p, labels: {{a: b}}}}, spec: {{{}}}}}", spec_yaml);
  return must(kube::decode<Pod>(must(yaml::parse(text))));
}

}  // namespace drover::local
