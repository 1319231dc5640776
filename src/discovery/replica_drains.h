#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kube/meta.h"

// How a controller asks the routers, through a pod's metadata, to leave that pod alone.
namespace drover::discovery {

// On a pod from its creation, with any value. Only a router whose Lease is good uses such a pod.
inline constexpr std::string_view may_sleep_label = "drover.dev/may-sleep";

// One annotation each, so that controllers add and remove their own without a conflict.
struct Drain {
  std::string token;                // Never used twice on pods of one name.
  std::vector<std::string> models;  // Empty for the whole pod.

  std::string annotation_key() const;
  bool operator==(const Drain&) const = default;
};

std::vector<Drain> drains_of(const kube::ObjectMeta& pod);

// What a router's Lease calls it: namespace/pod/token.
std::string drain_id(const kube::Key& pod, std::string_view token);

}  // namespace drover::discovery
