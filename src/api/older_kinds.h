#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/attachments.h"
#include "kube/selector.h"

// The shapes that pools and their rules had before InferencePool v1. They are read where someone
// else has installed their CRDs, so only the fields that we use are declared.
namespace drover::api {

inline constexpr std::string_view prototype_group = "gateway.inference.networking.x-k8s.io";

struct ExtensionRef {
  std::string group;
  std::string kind = "Service";
  std::string name;
  std::optional<std::int32_t> port_number;
  std::optional<std::int32_t> target_port_number;  // Its name in v1alpha1.
};
BOOST_DESCRIBE_STRUCT(ExtensionRef, (), (group, kind, name, port_number, target_port_number))

struct AlphaPoolSpec {
  kube::Labels selector;
  std::int32_t target_port_number = 0;
  std::optional<ExtensionRef> extension_ref;
};
BOOST_DESCRIBE_STRUCT(AlphaPoolSpec, (), (selector, target_port_number, extension_ref))

struct Alpha2Pool {
  static constexpr kube::Resource resource{experimental_group, "v1alpha2", "InferencePool",
                                           "inferencepools"};

  kube::ObjectMeta metadata;
  AlphaPoolSpec spec;
};
BOOST_DESCRIBE_STRUCT(Alpha2Pool, (), (metadata, spec))

struct Alpha1Pool : Alpha2Pool {
  static constexpr kube::Resource resource{experimental_group, "v1alpha1", "InferencePool",
                                           "inferencepools"};
};
BOOST_DESCRIBE_STRUCT(Alpha1Pool, (Alpha2Pool), ())

struct TargetModel {
  std::string name;
  std::optional<std::int32_t> weight;
};
BOOST_DESCRIBE_STRUCT(TargetModel, (), (name, weight))

struct InferenceModelSpec {
  std::string model_name;
  std::string criticality = "Standard";
  std::vector<TargetModel> target_models;
  PoolRef pool_ref{.group = std::string(experimental_group)};
};
BOOST_DESCRIBE_STRUCT(InferenceModelSpec, (), (model_name, criticality, target_models, pool_ref))

struct InferenceModel {
  static constexpr kube::Resource resource{experimental_group, "v1alpha2", "InferenceModel",
                                           "inferencemodels"};

  kube::ObjectMeta metadata;
  InferenceModelSpec spec;
  AttachmentStatus status;
};
BOOST_DESCRIBE_STRUCT(InferenceModel, (), (metadata, spec, status))

struct Alpha1Model : InferenceModel {
  static constexpr kube::Resource resource{experimental_group, "v1alpha1", "InferenceModel",
                                           "inferencemodels"};
};
BOOST_DESCRIBE_STRUCT(Alpha1Model, (InferenceModel), ())

struct LlmServerPoolSpec {
  kube::LabelSelector model_server_selector;
};
BOOST_DESCRIBE_STRUCT(LlmServerPoolSpec, (), (model_server_selector))

struct LlmServerPool {
  static constexpr kube::Resource resource{prototype_group, "v1alpha1", "LLMServerPool",
                                           "llmserverpools"};

  kube::ObjectMeta metadata;
  LlmServerPoolSpec spec;
};
BOOST_DESCRIBE_STRUCT(LlmServerPool, (), (metadata, spec))

struct ServiceModel {
  std::string name;
  std::vector<TargetModel> target_models;
};
BOOST_DESCRIBE_STRUCT(ServiceModel, (), (name, target_models))

struct ServicePoolRef {
  std::string name;
  std::string ns;

  static void describe(kube::Fields<ServicePoolRef>& field) {
    field(&ServicePoolRef::ns).named("namespace");
  }
};
BOOST_DESCRIBE_STRUCT(ServicePoolRef, (), (name, ns))

struct LlmServiceSpec {
  std::vector<ServiceModel> models;
  std::vector<ServicePoolRef> pool_ref;
};
BOOST_DESCRIBE_STRUCT(LlmServiceSpec, (), (models, pool_ref))

struct LlmService {
  static constexpr kube::Resource resource{prototype_group, "v1alpha1", "LLMService",
                                           "llmservices"};

  kube::ObjectMeta metadata;
  LlmServiceSpec spec;
};
BOOST_DESCRIBE_STRUCT(LlmService, (), (metadata, spec))

}  // namespace drover::api
