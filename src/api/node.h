#pragma once

#include <vector>

#include "api/scheduling.h"

namespace drover::api {

struct NodeSpec {
  std::string provider_id;
  bool unschedulable = false;
  std::vector<Taint> taints;

  static void describe(kube::Fields<NodeSpec>& field) {
    field(&NodeSpec::provider_id).named("providerID");
    field(&NodeSpec::unschedulable).omit_zero();  // Or applying a node would uncordon it.
  }
};
BOOST_DESCRIBE_STRUCT(NodeSpec, (), (provider_id, unschedulable, taints))

struct NodeStatus {
  ResourceList capacity;
  ResourceList allocatable;
  kube::Conditions conditions;
};
BOOST_DESCRIBE_STRUCT(NodeStatus, (), (capacity, allocatable, conditions))

// As much of a Node as controllers read.
struct Node {
  static constexpr kube::Resource resource{"", "v1", "Node", "nodes", false};

  kube::ObjectMeta metadata;
  NodeSpec spec;
  NodeStatus status;
};
BOOST_DESCRIBE_STRUCT(Node, (), (metadata, spec, status))

}  // namespace drover::api

extern template const drover::kube::Codec& drover::kube::codec_of<drover::api::Node>();
