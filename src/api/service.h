#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kube/meta.h"

// As much of a Service and an EndpointSlice as is read or written.
namespace drover::api {

struct ServicePort {
  std::string name;
  std::int32_t port = 0;
  std::string app_protocol;

  bool operator==(const ServicePort&) const = default;
};
BOOST_DESCRIBE_STRUCT(ServicePort, (), (name, port, app_protocol))

struct ServiceSpec {
  std::string type;
  kube::Labels selector;
  std::vector<ServicePort> ports;
};
BOOST_DESCRIBE_STRUCT(ServiceSpec, (), (type, selector, ports))

struct Service {
  static constexpr kube::Resource resource{"", "v1", "Service", "services"};

  kube::ObjectMeta metadata;
  ServiceSpec spec;
};
BOOST_DESCRIBE_STRUCT(Service, (), (metadata, spec))

struct SliceConditions {
  bool ready = true;

  bool operator==(const SliceConditions&) const = default;
};
BOOST_DESCRIBE_STRUCT(SliceConditions, (), (ready))

struct SliceEndpoint {
  std::vector<std::string> addresses;
  SliceConditions conditions;

  bool operator==(const SliceEndpoint&) const = default;
};
BOOST_DESCRIBE_STRUCT(SliceEndpoint, (), (addresses, conditions))

struct EndpointSlice {
  static constexpr kube::Resource resource{"discovery.k8s.io", "v1", "EndpointSlice",
                                           "endpointslices"};

  kube::ObjectMeta metadata;
  std::string address_type;
  std::vector<SliceEndpoint> endpoints;
  std::vector<ServicePort> ports;
};
BOOST_DESCRIBE_STRUCT(EndpointSlice, (), (metadata, address_type, endpoints, ports))

}  // namespace drover::api

extern template const drover::kube::Codec& drover::kube::codec_of<drover::api::Service>();
extern template const drover::kube::Codec& drover::kube::codec_of<drover::api::EndpointSlice>();
