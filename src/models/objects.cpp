#include "models/objects.h"

#include <algorithm>
#include <array>

#include "api/inference_pool.h"
#include "api/service.h"
#include "api/standby.h"
#include "base/text.h"
#include "kube/json_text.h"
#include "workload/marks.h"

namespace drover::models {
namespace {

constexpr std::int32_t picker_port = 9002;

template <kube::Kind Owner>
Desired owned_by(const Owner& owner, const kube::Resource& resource, const std::string& name,
                 boost::json::object spec) {
  Desired made{resource, {.name = name, .ns = owner.metadata.ns}, std::move(spec)};
  made.metadata.labels.emplace(workload::marks::service, owner.metadata.name);
  ensure(kube::set_controller(made.metadata, kube::ref(owner)).has_value(), "it is new");
  return made;
}

boost::json::object one_label(std::string_view key, const api::InferenceService& service) {
  return {{key, service.metadata.name}};
}

boost::json::object deployment_spec(const api::InferenceService& service, const Lane& lane) {
  api::RollingUpdate pace = service.spec.rollout_strategy.rolling_update_configuration;
  if (lane.in_place) pace.max_unavailable = 1;
  boost::json::object selector = one_label(workload::marks::service, service);
  selector[workload::marks::workload] = lane.name;
  return {{"replicas", lane.count},
          {"revisionHistoryLimit", 2},
          {"selector", {{"matchLabels", std::move(selector)}}},
          {"strategy", {{"type", "RollingUpdate"}, {"rollingUpdate", kube::encode(pace)}}},
          {"template", lane.tier->worker}};
}

// Engines open their port once all hosts have joined, so such a leader is never Ready alone.
bool awaits_its_workers(const api::InferenceService& service, const boost::json::object& leader) {
  const boost::json::value serving = workload::serving_port(service);
  const auto probes_it = [&](const boost::json::value& container) {
    return std::ranges::any_of(
        std::array{"/readinessProbe/httpGet/port", "/readinessProbe/tcpSocket/port",
                   "/startupProbe/httpGet/port", "/startupProbe/tcpSocket/port"},
        [&](const char* pointer) {
          const boost::json::value* port = kube::find_at(container, pointer);
          return port != nullptr && (*port == serving || *port == "http");
        });
  };
  return std::ranges::any_of(leader.at("spec").at("containers").as_array(), probes_it);
}

boost::json::object set_spec(const api::InferenceService& service, const Lane& lane, bool managed) {
  const api::InferenceServiceSpec& spec = service.spec;
  // Under managed capacity, all of a replica's pods must exist before any is given a machine.
  const bool together = managed || awaits_its_workers(service, *lane.tier->leader);
  api::WorkloadTemplate shape = spec.workload_template;
  shape.worker_template = lane.tier->worker;
  shape.leader_template = lane.tier->leader;
  return {{"replicas", lane.count},
          {"leaderWorkerTemplate", kube::encode(shape)},
          {"rolloutStrategy", kube::encode(spec.rollout_strategy)},
          {"startupPolicy", together ? "LeaderCreated" : "LeaderReady"}};
}

}  // namespace

Desired service_object(const api::Playground& owner, const api::InferenceService& service) {
  Desired made = owned_by(owner, api::InferenceService::resource, owner.metadata.name,
                          kube::encode(service.spec).as_object());
  made.metadata.labels.add(service.metadata.labels);
  made.metadata.annotations = service.metadata.annotations;
  return made;
}

Desired autoscaler_object(const api::Playground& owner, const api::HpaTrigger& trigger) {
  const api::ElasticConfig& elastic = *owner.spec.elastic_config;
  boost::json::object spec = kube::encode(trigger).as_object();
  spec["minReplicas"] = std::max(elastic.min_replicas, 1);
  spec["maxReplicas"] = elastic.max_replicas;
  spec["scaleTargetRef"] = {{"apiVersion", api::Playground::resource.api_version()},
                            {"kind", api::Playground::resource.kind},
                            {"name", owner.metadata.name}};
  return owned_by(owner, kinds::autoscaler, owner.metadata.name, std::move(spec));
}

Desired workload_object(const api::InferenceService& owner, const Lane& lane, bool managed) {
  Desired made =
      lane.multi_host
          ? owned_by(owner, kinds::leader_worker_set, lane.name, set_spec(owner, lane, managed))
          : owned_by(owner, kinds::deployment, lane.name, deployment_spec(owner, lane));
  made.metadata.annotations.emplace(workload::marks::flavors,
                                    workload::flavor_record(lane.tier->flavors));
  return made;
}

Desired pool_object(const api::InferenceService& owner) {
  const std::string& name = owner.metadata.name;
  const api::InferencePoolSpec spec{
      .selector = {{{std::string(workload::marks::serves), name}}},
      .target_ports = {{workload::serving_port(owner)}},
      .endpoint_picker_ref = api::EndpointPickerRef{.name = child_name(name, "picker"),
                                                    .port = api::PoolPort{picker_port}}};
  boost::json::object fields = kube::encode(spec).as_object();
  fields.erase("appProtocol");  // Earlier CRDs lack it, and it is the default.
  Desired made = owned_by(owner, api::InferencePool::resource, name, std::move(fields));
  for (const std::string_view key : {api::standby::model_key, api::standby::timeout_key}) {
    if (const auto given = trim(kube::value_of(owner.metadata.annotations, key)); !given.empty())
      made.metadata.annotations.emplace(key, given);
  }
  return made;
}

Desired balancer_object(const api::InferenceService& owner) {
  const boost::json::value port{{"name", "http"},
                                {"protocol", "TCP"},
                                {"port", workload::engine_port},
                                {"targetPort", workload::serving_port(owner)}};
  boost::json::object spec{{"selector", one_label(workload::marks::serves, owner)}};
  spec["ports"].emplace_array().push_back(port);
  Desired made = owned_by(owner, api::Service::resource, child_name(owner.metadata.name, "lb"),
                          std::move(spec));
  made.metadata.annotations.emplace("activator.llmaz.io/model-name",
                                    owner.spec.model_claims.named("main"));
  return made;
}

Desired budget_object(const api::InferenceService& owner, const workload::Wishes& wishes) {
  // Of dual pods, only the providers that are awake count.
  const auto key =
      wishes.sleeps.value_or(false) ? workload::marks::serves : workload::marks::service;
  boost::json::object spec{{"selector", {{"matchLabels", one_label(key, owner)}}},
                           // Or a pod that never starts would block its node's drain.
                           {"unhealthyPodEvictionPolicy", "AlwaysAllow"}};
  if (wishes.min_available) spec["minAvailable"] = kube::encode(*wishes.min_available);
  if (wishes.max_unavailable) spec["maxUnavailable"] = kube::encode(*wishes.max_unavailable);
  return owned_by(owner, kinds::budget, owner.metadata.name, std::move(spec));
}

}  // namespace drover::models
