#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <boost/json/object.hpp>

#include "api/scheduling.h"
#include "base/quantity.h"
#include "kube/meta.h"

// As much of a pod's spec as the node agent acts on. Members start at the API server's defaults.
namespace drover::local {

using api::ResourceList;

// A Secret or a ConfigMap, and one of its keys where one is needed.
struct SourceRef {
  std::string name;
  std::string key;
  bool optional = false;
};
BOOST_DESCRIBE_STRUCT(SourceRef, (), (name, key, optional))

struct FieldRef {
  std::string field_path;
};
BOOST_DESCRIBE_STRUCT(FieldRef, (), (field_path))

struct ResourceFieldRef {
  std::string container_name;
  std::string resource;
  Quantity divisor;
};
BOOST_DESCRIBE_STRUCT(ResourceFieldRef, (), (container_name, resource, divisor))

struct ValueSource {
  std::optional<FieldRef> field_ref;
  std::optional<ResourceFieldRef> resource_field_ref;
  std::optional<SourceRef> config_map_key_ref;
  std::optional<SourceRef> secret_key_ref;
};
BOOST_DESCRIBE_STRUCT(ValueSource, (),
                      (field_ref, resource_field_ref, config_map_key_ref, secret_key_ref))

struct EnvVar {
  std::string name;
  std::string value;
  std::optional<ValueSource> value_from;
};
BOOST_DESCRIBE_STRUCT(EnvVar, (), (name, value, value_from))

struct EnvFrom {
  std::string prefix;
  std::optional<SourceRef> config_map_ref;
  std::optional<SourceRef> secret_ref;
};
BOOST_DESCRIBE_STRUCT(EnvFrom, (), (prefix, config_map_ref, secret_ref))

struct ExecAction {
  std::vector<std::string> command;
};
BOOST_DESCRIBE_STRUCT(ExecAction, (), (command))

// An httpGet action. tcpSocket and grpc have only the host and the port.
struct PortAction {
  std::string host;
  kube::IntOrString port;
  std::string scheme;
  std::string path;
  std::vector<EnvVar> http_headers;  // Names and values.
};
BOOST_DESCRIBE_STRUCT(PortAction, (), (host, port, scheme, path, http_headers))

struct SleepAction {
  std::int64_t seconds = 0;
};
BOOST_DESCRIBE_STRUCT(SleepAction, (), (seconds))

// What a probe or a hook does.
struct Action {
  std::optional<ExecAction> exec;
  std::optional<PortAction> http_get;
  std::optional<PortAction> tcp_socket;
  std::optional<PortAction> grpc;
  std::optional<SleepAction> sleep;
};
BOOST_DESCRIBE_STRUCT(Action, (), (exec, http_get, tcp_socket, grpc, sleep))

struct Probe : Action {
  std::int32_t initial_delay_seconds = 0;
  std::int32_t timeout_seconds = 1;
  std::int32_t period_seconds = 10;
  std::int32_t success_threshold = 1;
  std::int32_t failure_threshold = 3;
  std::optional<std::int64_t> termination_grace_period_seconds;
};
BOOST_DESCRIBE_STRUCT(Probe, (Action),
                      (initial_delay_seconds, timeout_seconds, period_seconds, success_threshold,
                       failure_threshold, termination_grace_period_seconds))

struct Lifecycle {
  std::optional<Action> post_start;
  std::optional<Action> pre_stop;
};
BOOST_DESCRIBE_STRUCT(Lifecycle, (), (post_start, pre_stop))

struct ContainerPort {
  std::string name;
  std::int32_t container_port = 0;
};
BOOST_DESCRIBE_STRUCT(ContainerPort, (), (name, container_port))

struct Resources {
  ResourceList limits;
  ResourceList requests;
};
BOOST_DESCRIBE_STRUCT(Resources, (), (limits, requests))

struct VolumeMount {
  std::string name;
  std::string mount_path;
  std::string sub_path;
  std::string sub_path_expr;
};
BOOST_DESCRIBE_STRUCT(VolumeMount, (), (name, mount_path, sub_path, sub_path_expr))

struct Container {
  std::string name;
  std::string image;
  std::vector<std::string> command;
  std::vector<std::string> args;
  std::string working_dir;
  std::vector<EnvFrom> env_from;
  std::vector<EnvVar> env;
  std::vector<ContainerPort> ports;
  Resources resources;
  std::vector<VolumeMount> volume_mounts;
  std::string restart_policy;  // "Always" makes an init container a sidecar.
  std::optional<Probe> startup_probe;
  std::optional<Probe> readiness_probe;
  std::optional<Probe> liveness_probe;
  Lifecycle lifecycle;
  std::string termination_message_path;
  std::string termination_message_policy;
};
BOOST_DESCRIBE_STRUCT(Container, (),
                      (name, image, command, args, working_dir, env_from, env, ports, resources,
                       volume_mounts, restart_policy, startup_probe, readiness_probe,
                       liveness_probe, lifecycle, termination_message_path,
                       termination_message_policy))

// One file of a volume: a key of a Secret or a ConfigMap, or a downward API value.
struct VolumeItem : ValueSource {
  std::string key;
  std::string path;
  std::optional<std::int32_t> mode;
};
BOOST_DESCRIBE_STRUCT(VolumeItem, (ValueSource), (key, path, mode))

struct FileSource {
  std::string name;
  std::string secret_name;  // How a secret volume spells `name`.
  bool optional = false;
  std::vector<VolumeItem> items;
  std::int32_t default_mode = 0644;
};
BOOST_DESCRIBE_STRUCT(FileSource, (), (name, secret_name, optional, items, default_mode))

struct TokenSource {
  std::string audience;
  std::int64_t expiration_seconds = 3600;
  std::string path;
};
BOOST_DESCRIBE_STRUCT(TokenSource, (), (audience, expiration_seconds, path))

struct Projection {
  std::optional<FileSource> config_map;
  std::optional<FileSource> secret;
  std::optional<FileSource> downward_api;
  std::optional<TokenSource> service_account_token;

  static void describe(kube::Fields<Projection>& field) {
    field(&Projection::downward_api).named("downwardAPI");
  }
};
BOOST_DESCRIBE_STRUCT(Projection, (), (config_map, secret, downward_api, service_account_token))

struct ProjectedVolume {
  std::vector<Projection> sources;
  std::int32_t default_mode = 0644;
};
BOOST_DESCRIBE_STRUCT(ProjectedVolume, (), (sources, default_mode))

struct HostPath {
  std::string path;
  std::string type;
};
BOOST_DESCRIBE_STRUCT(HostPath, (), (path, type))

struct ClaimRef {
  std::string claim_name;
};
BOOST_DESCRIBE_STRUCT(ClaimRef, (), (claim_name))

struct Volume {
  std::string name;
  std::optional<boost::json::object> empty_dir;
  std::optional<HostPath> host_path;
  std::optional<FileSource> config_map;
  std::optional<FileSource> secret;
  std::optional<FileSource> downward_api;
  std::optional<ProjectedVolume> projected;
  std::optional<ClaimRef> persistent_volume_claim;
  std::optional<boost::json::object> ephemeral;

  static void describe(kube::Fields<Volume>& field) {
    field(&Volume::downward_api).named("downwardAPI");
  }
};
BOOST_DESCRIBE_STRUCT(Volume, (),
                      (name, empty_dir, host_path, config_map, secret, downward_api, projected,
                       persistent_volume_claim, ephemeral))

struct ReadinessGate {
  std::string condition_type;
};
BOOST_DESCRIBE_STRUCT(ReadinessGate, (), (condition_type))

struct PodSpec {
  std::string node_name;
  std::string hostname;
  bool host_network = false;
  std::string service_account_name;
  std::string restart_policy = "Always";
  std::int64_t termination_grace_period_seconds = 30;
  std::optional<std::int64_t> active_deadline_seconds;
  std::vector<ReadinessGate> readiness_gates;
  std::vector<Volume> volumes;
  std::vector<Container> init_containers;
  std::vector<Container> containers;
};
BOOST_DESCRIBE_STRUCT(PodSpec, (),
                      (node_name, hostname, host_network, service_account_name, restart_policy,
                       termination_grace_period_seconds, active_deadline_seconds, readiness_gates,
                       volumes, init_containers, containers))

// The API server accepts counts of seconds that would overflow a clock.
inline Duration spec_seconds(std::int64_t seconds) {
  constexpr std::int64_t ten_years = 10LL * 365 * 24 * 3600;
  return std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, ten_years));
}

}  // namespace drover::local
