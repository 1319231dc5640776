#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/container_status.h"
#include "api/scheduling.h"
#include "kube/informer.h"

// Requesters and providers, as the dual-pods controller and the populator see them.
namespace drover::actuation {

namespace json = boost::json;

using api::ContainerStatus;

struct PodSpec {
  std::string node_name;
  kube::Labels node_selector;
  std::vector<api::Toleration> tolerations;
};
BOOST_DESCRIBE_STRUCT(PodSpec, (), (node_name, node_selector, tolerations))

struct PodStatus {
  std::string phase;
  std::string reason;
  std::string message;
  std::string pod_ip;
  kube::Conditions conditions;
  std::vector<ContainerStatus> container_statuses;
  std::vector<ContainerStatus> init_container_statuses;

  static void describe(kube::Fields<PodStatus>& field) { field(&PodStatus::pod_ip).named("podIP"); }
};
BOOST_DESCRIBE_STRUCT(PodStatus, (),
                      (phase, reason, message, pod_ip, conditions, container_statuses,
                       init_container_statuses))

struct Pod {
  static constexpr kube::Resource resource{"", "v1", "Pod", "pods"};

  bool is_terminating() const { return metadata.deletion_timestamp.has_value(); }
  bool is_ready() const { return kube::is_true(status.conditions, "Ready"); }
  // Failed or Succeeded: no container of it will run again.
  bool has_ended() const { return status.phase == "Failed" || status.phase == "Succeeded"; }
  // Of the container `inference-server`. Null until the kubelet reports one.
  const ContainerStatus* main_status() const;
  bool is_main_running() const;
  std::string_view label(std::string_view key) const {
    return kube::value_of(metadata.labels, key);
  }
  std::string_view annotation(std::string_view key) const {
    return kube::value_of(metadata.annotations, key);
  }
  bool has_finalizer(std::string_view name) const;

  kube::ObjectMeta metadata;
  PodSpec spec;
  PodStatus status;

  // What `read_pod` works out from the rest of the spec.
  json::object whole_spec;        // Kept of direct requesters alone, to build their providers.
  std::int64_t gpu_count = 0;     // Its containers' limits of nvidia.com/gpu.
  std::int64_t device_count = 0;  // Of any vendor's resource. Resource claims count as any number.
  std::int64_t memory_bytes = 0;  // What its containers request.
  std::uint16_t engine_port = 0;  // Of the main container's HTTP readiness probe, or 0.
};
BOOST_DESCRIBE_STRUCT(Pod, (), (metadata, spec, status))

using PodPtr = std::shared_ptr<const Pod>;

enum class Role : std::uint8_t { none, requester, provider };

// The part that its labels, annotations and finalizers give it in the dual-pods protocol.
Role role_of(const kube::ObjectMeta& pod);

Result<Pod> read_pod(const json::value& object);

// Follows all pods, since no selector can find an annotation, and keeps only those with a role.
class PodCache : public kube::Store<Pod>, public kube::Reflector {
 public:
  explicit PodCache(kube::Client& client, kube::Scope scope = {});
};

}  // namespace drover::actuation

extern template const drover::kube::Codec& drover::kube::codec_of<drover::actuation::Pod>();
