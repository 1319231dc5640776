#pragma once

#include <memory>
#include <set>
#include <string>

#include "api/config_map.h"
#include "kube/conditions.h"
#include "kube/finalizer.h"
#include "kube/manager.h"

// A complete small controller, to copy from. A Mirror keeps a copy of a ConfigMap, and is listed in
// a registry outside Kubernetes for as long as it exists.
namespace drover::cluster {

struct MirrorSpec {
  std::string source;

  static void describe(kube::Fields<MirrorSpec>& field) {
    field(&MirrorSpec::source, "The ConfigMap to copy.").required().length(1, 253);
  }
};
BOOST_DESCRIBE_STRUCT(MirrorSpec, (), (source))

struct MirrorStatus {
  kube::Conditions conditions;

  static void describe(kube::Fields<MirrorStatus>& field) {
    field(&MirrorStatus::conditions, "Ready says whether the source exists.").keyed_by({"type"});
  }
  bool operator==(const MirrorStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(MirrorStatus, (), (conditions))

struct Mirror {
  static constexpr kube::Resource resource{"test.drover.dev", "v1", "Mirror", "mirrors"};

  kube::ObjectMeta metadata;
  MirrorSpec spec;
  MirrorStatus status;
};
BOOST_DESCRIBE_STRUCT(Mirror, (), (metadata, spec, status))

using Registry = std::set<kube::Key>;

// It is run once the caches have synced, as the term of a Campaign.
std::unique_ptr<kube::Controller> make_mirror_controller(kube::Manager& manager,
                                                         Registry& registry);

}  // namespace drover::cluster
