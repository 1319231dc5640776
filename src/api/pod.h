#pragma once

#include <string>

#include "kube/conditions.h"
#include "kube/meta.h"

// As much of a Pod as the shared informer's readers need. Every pod in the cluster is held in
// memory, so add a field only when something reads it.
namespace drover::api {

struct PodSpec {
  std::string node_name;
};
BOOST_DESCRIBE_STRUCT(PodSpec, (), (node_name))

struct PodStatus {
  std::string phase;
  std::string pod_ip;
  kube::Conditions conditions;

  static void describe(kube::Fields<PodStatus>& field) { field(&PodStatus::pod_ip).named("podIP"); }
};
BOOST_DESCRIBE_STRUCT(PodStatus, (), (phase, pod_ip, conditions))

struct Pod {
  static constexpr kube::Resource resource{"", "v1", "Pod", "pods"};

  kube::ObjectMeta metadata;
  PodSpec spec;
  PodStatus status;
};
BOOST_DESCRIBE_STRUCT(Pod, (), (metadata, spec, status))

// Whether it should get new requests: it is Ready, has an address, and is not being deleted.
bool is_serving(const Pod& pod);

}  // namespace drover::api

extern template const drover::kube::Codec& drover::kube::codec_of<drover::api::Pod>();
