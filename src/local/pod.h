#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kube/conditions.h"
#include "local/pod_spec.h"

// A pod, with the part of its status that the node agent writes.
namespace drover::local {

struct Waiting {
  std::string reason;
  std::string message;

  bool operator==(const Waiting&) const = default;
};
BOOST_DESCRIBE_STRUCT(Waiting, (), (reason, message))

struct Running {
  WallTime started_at;

  bool operator==(const Running&) const = default;
};
BOOST_DESCRIBE_STRUCT(Running, (), (started_at))

struct Terminated {
  std::int32_t exit_code = 0;
  std::string reason;
  std::string message;
  std::optional<WallTime> started_at;
  std::optional<WallTime> finished_at;

  bool operator==(const Terminated&) const = default;
};
BOOST_DESCRIBE_STRUCT(Terminated, (), (exit_code, reason, message, started_at, finished_at))

// At most one is set.
struct ContainerState {
  std::optional<Waiting> waiting;
  std::optional<Running> running;
  std::optional<Terminated> terminated;

  bool operator==(const ContainerState&) const = default;
};
BOOST_DESCRIBE_STRUCT(ContainerState, (), (waiting, running, terminated))

struct ContainerStatus {
  std::string name;
  std::string image;
  std::string image_id;
  std::string container_id;
  ContainerState state;
  ContainerState last_state;
  bool started = false;
  bool ready = false;
  std::int32_t restart_count = 0;

  static void describe(kube::Fields<ContainerStatus>& field) {
    field(&ContainerStatus::image_id).named("imageID");
    field(&ContainerStatus::container_id).named("containerID");
  }
  bool operator==(const ContainerStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(ContainerStatus, (),
                      (name, image, image_id, container_id, state, last_state, started, ready,
                       restart_count))

struct IpEntry {
  std::string ip;

  bool operator==(const IpEntry&) const = default;
};
BOOST_DESCRIBE_STRUCT(IpEntry, (), (ip))

struct PodStatus {
  std::int64_t observed_generation = 0;
  std::string phase;
  std::string reason;
  std::string message;
  kube::Conditions conditions;
  std::string host_ip;
  std::vector<IpEntry> host_ips;
  std::string pod_ip;
  std::vector<IpEntry> pod_ips;
  std::optional<WallTime> start_time;
  std::vector<ContainerStatus> init_container_statuses;
  std::vector<ContainerStatus> container_statuses;

  static void describe(kube::Fields<PodStatus>& field) {
    field(&PodStatus::host_ip).named("hostIP");
    field(&PodStatus::host_ips).named("hostIPs");
    field(&PodStatus::pod_ip).named("podIP");
    field(&PodStatus::pod_ips).named("podIPs");
  }
  bool operator==(const PodStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(PodStatus, (),
                      (observed_generation, phase, reason, message, conditions, host_ip, host_ips,
                       pod_ip, pod_ips, start_time, init_container_statuses, container_statuses))

struct Pod {
  static constexpr kube::Resource resource{"", "v1", "Pod", "pods"};

  kube::ObjectMeta metadata;
  PodSpec spec;
  PodStatus status;
};
BOOST_DESCRIBE_STRUCT(Pod, (), (metadata, spec, status))

// Every node's address, and that of a pod on the host's network.
inline constexpr const char* node_ip = "127.0.0.1";

// Status keeps whole seconds, so only such a time equals its stored copy.
inline WallTime status_time() { return std::chrono::floor<std::chrono::seconds>(wall_now()); }

}  // namespace drover::local

extern template const drover::kube::Codec& drover::kube::codec_of<drover::local::PodStatus>();
extern template const drover::kube::Codec& drover::kube::codec_of<drover::local::Pod>();
