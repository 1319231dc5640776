#pragma once

#include <string>
#include <vector>

#include <boost/json.hpp>

#include "base/yaml.h"
#include "overview/objects.h"

// Objects as short YAML, in the namespace "team".
namespace drover::overview::scene {

namespace json = boost::json;

inline constexpr const char* present = "2030-01-01T12:00:00Z";

inline void merge(json::value& into, const json::value& change) {
  if (!into.is_object() || !change.is_object()) {
    into = change;
    return;
  }
  for (const auto& [key, value] : change.get_object()) merge(into.get_object()[key], value);
}

struct Object {
  Object with(const std::string& change) const {
    Object changed = *this;
    merge(changed.value, yaml::parse("{" + change + "}").value());
    return changed;
  }

  json::value value;
};

inline Object object(const kube::Resource& kind, const std::string& name) {
  return {{{"apiVersion", kind.api_version()},
           {"kind", kind.kind},
           {"metadata",
            {{"name", name},
             {"namespace", kind.namespaced ? "team" : ""},
             {"uid", name},
             {"generation", 1},
             {"creationTimestamp", "2030-01-01T11:55:00Z"}}}}};
}

inline std::string says(const std::string& type, const std::string& status,
                        const std::string& reason = "", const std::string& message = "") {
  return fmt::format(
      R"(status: {{conditions: [{{type: {}, status: "{}", reason: "{}", message: {}, )"
      "observedGeneration: 1}}]}}",
      type, status, reason, json::serialize(json::value(message)));
}

inline Object playground(const std::string& name = "chat") {
  return object(api::Playground::resource, name)
      .with("spec: {modelClaim: {modelName: qwen}}")
      .with(says("Progressing", "True", "Pending"));
}

inline Object at_zero(const std::string& name = "chat") {
  return playground(name).with("spec: {replicas: 0, elasticConfig: {minReplicas: 0}}");
}

inline Object pod(const std::string& name = "chat-1", const std::string& service = "chat") {
  return object(Pod::resource, name)
      .with(fmt::format("metadata: {{labels: {{drover.dev/service: {0}, drover.dev/serves: {0}, "
                        "drover.dev/workload: {0}}}}}, spec: {{nodeName: a}}",
                        service));
}

inline Object ready_pod(const std::string& name = "chat-1", const std::string& service = "chat") {
  return pod(name, service).with(says("Ready", "True"));
}

inline std::string gpus(int count) {
  return fmt::format("spec: {{containers: [{{resources: {{limits: {{nvidia.com/gpu: {}}}}}}}]}}",
                     count);
}

inline Object requester(const std::string& name = "chat-1", const std::string& service = "chat") {
  return object(Pod::resource, name)
      .with(fmt::format("metadata: {{labels: {{drover.dev/service: {}}}, annotations: "
                        "{{dual-pods.llm-d.ai/server-patch: x}}}}, spec: {{nodeName: a}}",
                        service));
}

inline Object sleeper(const std::string& name = "engine", const std::string& service = "chat") {
  return object(Pod::resource, name)
      .with(fmt::format("metadata: {{labels: {{drover.dev/service: {}, "
                        "dual-pods.llm-d.ai/sleeping: 'true'}}}}, spec: {{nodeName: a}}",
                        service))
      .with(says("Ready", "True"));
}

inline Object provider(const std::string& name = "engine", const std::string& service = "chat") {
  return ready_pod(name, service)
      .with(
          fmt::format("metadata: {{labels: {{dual-pods.llm-d.ai/sleeping: 'false'}}, annotations: "
                      "{{dual-pods.llm-d.ai/requester: {0}-1 {0}-1}}}}",
                      service));
}

inline Object node(const std::string& name = "a") {
  return object(api::Node::resource, name).with(says("Ready", "True"));
}

inline Object adapter(const std::string& name = "sql") {
  return object(api::ModelAdapter::resource, name).with("spec: {baseModel: qwen}");
}

inline Object job(const std::string& state, const std::string& name = "exam") {
  return object(api::LMEvalJob::resource, name)
      .with("spec: {model: local-completions, modelArgs: [{name: model, value: qwen}]}")
      .with(fmt::format("status: {{state: '{}'}}", state));
}

inline Object lease(const std::string& name) {
  return object(kube::Lease::resource, name)
      .with(
          "metadata: {namespace: drover-system}, spec: {holderIdentity: one, "
          "leaseDurationSeconds: 15, renewTime: '2030-01-01T11:59:58.000000Z'}");
}

inline Object router(const std::string& report = R"({"version": 1})") {
  return lease("drover-router-1")
      .with(fmt::format("metadata: {{labels: {{drover.dev/router: ''}}, annotations: "
                        "{{drover.dev/router: '{}'}}}}",
                        report));
}

inline Object stopped(const std::string& component) {
  return lease("drover-" + component).with("spec: {holderIdentity: ''}");
}

// With a running Drover and the node "a", unless `given` has their namesakes.
inline Objects cluster(std::vector<Object> given, const std::vector<std::string>& forbidden = {}) {
  std::vector<Object> usual{node(), router()};
  for (const char* each : {"models", "adapters", "actuation", "capacity", "evaluation", "gates"})
    usual.push_back(lease(std::string("drover-") + each));
  for (const Object& each : usual) {
    const auto is_namesake = [&](const Object& other) {
      return other.value.at_pointer("/metadata/name") == each.value.at_pointer("/metadata/name");
    };
    if (std::ranges::none_of(given, is_namesake)) given.push_back(each);
  }
  Objects objects{.now = parse_timestamp(present).value(), .ns = "team"};
  for (const Object& each : given) {
    const Result<> added = objects.add(each.value);
    if (!added) throw std::runtime_error(added.error().message);
  }
  for (const Shelf& shelf : shelves()) {
    if (!std::ranges::contains(forbidden, shelf.resource.plural)) continue;
    shelf.clear(objects);
    objects.gaps.push_back({resource_name(shelf.resource), "Forbidden"});
  }
  return objects;
}

}  // namespace drover::overview::scene
