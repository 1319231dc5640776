#pragma once

#include <span>
#include <string>

#include "capacity/kinds.h"

// One pod against one node or pool. The planner chooses; these check what came of its choice.
namespace drover::capacity::managed {

api::Taint reserved_taint();
api::Toleration reserved_toleration();

// The first that keeps the pod off, or null.
const api::Taint* untolerated(const PodShape& pod, std::span<const api::Taint> taints);

// These say what the node lacks, as in "lacks the label gpu=h100", or give "".
std::string label_obstacle(const PodShape& pod, const kube::Labels& labels, std::string_view name);
std::string taint_obstacle(const PodShape& pod, std::span<const api::Taint> taints);
// Only resources that `pod` asks for count. `total` includes it.
std::string room_obstacle(const PodShape& pod, const api::ResourceList& total,
                          const api::ResourceList& allocatable);

bool fits_alone(const Shape& pod, const api::ResourceList& allocatable);

api::ResourceList requests_of(std::span<const Shape> pods);  // With `pods`.

// As a GPU is: a plugin advertises it some time after the node has registered.
inline bool is_extended(std::string_view resource) { return resource.contains('/'); }

// Whether a provider may know the label by itself, with no pool defining it.
bool is_provider_key(std::string_view key);

// The pod's selector and each of its required terms, as lists of which any one will do.
std::vector<std::vector<api::NodeRequirement>> alternatives_of(const PodShape& pod);

// Whether a node of this pool could meet all of `wanted`. A key that the pool does not define can
// have any value if `provider_sets` it, and is absent otherwise.
bool could_meet(const kube::Labels& labels, std::span<const api::NodeRequirement> offered,
                std::span<const api::NodeRequirement> wanted,
                const std::function<bool(std::string_view)>& provider_sets);

// A value for `key` that meets every requirement on it in both lists.
std::optional<std::string> value_meeting(const std::string& key,
                                         std::span<const api::NodeRequirement> some,
                                         std::span<const api::NodeRequirement> more);

}  // namespace drover::capacity::managed
