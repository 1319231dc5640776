#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kube/events.h"
#include "workload/json_edit.h"

namespace drover::evaluation {

// One write. Any may be the last before a crash.
struct Step {
  enum class Verb : std::uint8_t {
    create,
    patch,
    patch_status,
    remove,
    remove_unchanged,
    force_remove
  };

  std::string_view purpose;  // For logs and tests.
  Verb verb = Verb::patch;
  kube::Ref target;  // A patch holds only for its `seen_version`.
  boost::json::object body;
  std::vector<kube::Notice> notices;  // About the job, once the write has succeeded.
  bool dispensable = false;           // Of a creation that the job can do without.
};

using Steps = std::vector<Step>;

using workload::array_in;
using workload::object_in;

// `part` is "labels" or "annotations".
inline boost::json::object& metadata_in(boost::json::object& object, std::string_view part) {
  return object_in(object_in(object, "metadata"), part);
}

}  // namespace drover::evaluation
