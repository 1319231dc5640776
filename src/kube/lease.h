#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kube/meta.h"

namespace drover::kube {

struct LeaseSpec {
  std::string holder_identity;
  std::optional<std::int32_t> lease_duration_seconds;
  std::optional<MicroTime> acquire_time;
  std::optional<MicroTime> renew_time;  // On the holder's clock: never compare it with ours.
  std::optional<std::int32_t> lease_transitions;
  std::string strategy;
  std::string preferred_holder;

  bool operator==(const LeaseSpec&) const = default;
};
BOOST_DESCRIBE_STRUCT(LeaseSpec, (),
                      (holder_identity, lease_duration_seconds, acquire_time, renew_time,
                       lease_transitions, strategy, preferred_holder))

struct Lease {
  static constexpr Resource resource{"coordination.k8s.io", "v1", "Lease", "leases"};
  static constexpr bool models_every_field = true;

  ObjectMeta metadata;
  LeaseSpec spec;
};
BOOST_DESCRIBE_STRUCT(Lease, (), (metadata, spec))
extern template const Codec& codec_of<Lease>();

}  // namespace drover::kube
