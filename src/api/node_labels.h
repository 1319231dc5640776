#pragma once

#include <string_view>

// The labels that Kubernetes and Karpenter give to machines.
namespace drover::api::node_label {

inline constexpr std::string_view hostname = "kubernetes.io/hostname";
inline constexpr std::string_view instance_type = "node.kubernetes.io/instance-type";
inline constexpr std::string_view zone = "topology.kubernetes.io/zone";
inline constexpr std::string_view capacity_type = "karpenter.sh/capacity-type";
inline constexpr std::string_view pool = "karpenter.sh/nodepool";

}  // namespace drover::api::node_label
