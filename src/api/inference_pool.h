#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kube/conditions.h"
#include "kube/meta.h"

// A set of model-server pods that share traffic. inference_pool.cpp says what each field means.
namespace drover::api {

struct PoolSelector {
  kube::Labels match_labels;

  static void describe(kube::Fields<PoolSelector>& field);
  bool operator==(const PoolSelector&) const = default;
};
BOOST_DESCRIBE_STRUCT(PoolSelector, (), (match_labels))

struct PoolPort {
  std::int32_t number = 0;

  static void describe(kube::Fields<PoolPort>& field);
  bool operator==(const PoolPort&) const = default;
};
BOOST_DESCRIBE_STRUCT(PoolPort, (), (number))

enum class FailureMode : std::uint8_t { fail_open, fail_close };
BOOST_DESCRIBE_ENUM(FailureMode, fail_open, fail_close)

struct EndpointPickerRef {
  std::string group;
  std::string kind = "Service";
  std::string name;
  std::optional<PoolPort> port;
  FailureMode failure_mode = FailureMode::fail_close;

  static void describe(kube::Fields<EndpointPickerRef>& field);
  bool operator==(const EndpointPickerRef&) const = default;
};
BOOST_DESCRIBE_STRUCT(EndpointPickerRef, (), (group, kind, name, port, failure_mode))

struct InferencePoolSpec {
  PoolSelector selector;
  std::vector<PoolPort> target_ports;
  std::string app_protocol = "http";
  std::optional<EndpointPickerRef> endpoint_picker_ref;

  static void describe(kube::Fields<InferencePoolSpec>& field);
  bool operator==(const InferencePoolSpec&) const = default;
};
BOOST_DESCRIBE_STRUCT(InferencePoolSpec, (),
                      (selector, target_ports, app_protocol, endpoint_picker_ref))

struct ParentRef {
  std::string group = "gateway.networking.k8s.io";
  std::string kind = "Gateway";
  std::string name;
  std::string ns;

  static void describe(kube::Fields<ParentRef>& field);
  bool operator==(const ParentRef&) const = default;
};
BOOST_DESCRIBE_STRUCT(ParentRef, (), (group, kind, name, ns))

struct ParentStatus {
  ParentRef parent_ref;
  std::string controller_name;
  kube::Conditions conditions;

  static void describe(kube::Fields<ParentStatus>& field);
  bool operator==(const ParentStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(ParentStatus, (), (parent_ref, controller_name, conditions))

struct InferencePoolStatus {
  std::vector<ParentStatus> parents;

  static void describe(kube::Fields<InferencePoolStatus>& field);
  bool operator==(const InferencePoolStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(InferencePoolStatus, (), (parents))

struct InferencePool {
  static constexpr kube::Resource resource{"inference.networking.k8s.io", "v1", "InferencePool",
                                           "inferencepools"};

  kube::ObjectMeta metadata;
  InferencePoolSpec spec;
  InferencePoolStatus status;

  static void describe(kube::Fields<InferencePool>& field);
  static boost::json::value crd();
};
BOOST_DESCRIBE_STRUCT(InferencePool, (), (metadata, spec, status))

// Whether the pool's selector picks a pod with this metadata. An empty selector picks none.
bool selects(const InferencePool& pool, const kube::ObjectMeta& pod);

}  // namespace drover::api

extern template const drover::kube::Codec& drover::kube::codec_of<drover::api::InferencePool>();
