#pragma once

#include <memory>
#include <string>
#include <utility>

#include "actuation/edits.h"
#include "actuation/pods/marks.h"
#include "actuation/state.h"

// Builders of what the owner of a node knows. A pod's name is also its UID.
namespace drover::actuation::scene {

inline constexpr Instant start = Instant() + 24h;
inline constexpr WallTime wall = WallTime() + 1000h;

inline Pod running_pod(const std::string& name) {
  Pod pod{.metadata = {.name = name, .ns = "team", .uid = name}, .spec = {.node_name = "node"}};
  pod.status = {.phase = "Running", .pod_ip = "::1", .conditions = {{"Ready", "True"}}};
  pod.status.container_statuses = {
      {.name = std::string(main_container), .state = {.running = api::ContainerPhase()}}};
  pod.device_count = 8;
  pod.engine_port = 8000;
  return pod;
}

// As the API server would.
inline void apply(const Edit& edit, Pod& pod) {
  const json::object changes = edit.strategic_patch().at("metadata").as_object();
  for (const auto& [part, values] : {std::pair("labels", &pod.metadata.labels),
                                     std::pair("annotations", &pod.metadata.annotations)}) {
    if (!changes.contains(part)) continue;
    for (const auto& [key, value] : changes.at(part).as_object()) {
      values->erase(std::string(key));
      if (!value.is_null()) values->emplace(key, value.as_string());
    }
  }
  if (changes.contains("finalizers")) pod.metadata.finalizers = {std::string(finalizer::provider)};
  if (changes.contains("$deleteFromPrimitiveList/finalizers")) pod.metadata.finalizers.clear();
}

// It reaches each state by the controller's own writes.
struct Made {
  template <class Change>
  Made pod(Change change) const {
    Made next = *this;
    Pod copy = *provider.pod;
    change(copy);
    next.provider.update(std::make_shared<const Pod>(std::move(copy)), start);
    return next;
  }
  template <class Change>
  Made with(Change change) const {
    Made next = *this;
    change(next.provider);
    return next;
  }
  Made written(const Edit& edit) const {
    return pod([&](Pod& it) { apply(edit, it); });
  }

  Made engine(EngineState state) const {
    return with([&](Provider& it) { it.progress.engine = state; });
  }
  Made holding(const std::string& id, std::uint16_t port = 8005, const Gpus& gpus = {"0"}) const {
    return with([&](Provider& it) {
      (*it.instances)[id] = {.gpus = gpus, .port = port, .server_config = id, .resident_bytes = 10};
    });
  }
  Made bound(const std::string& requester = "asker", const std::string& id = "a") const {
    Tenancy tenancy{{requester, requester}, {"0"}};
    if (provider.record.is_launcher) {
      tenancy.instance = id;
      tenancy.port = 8005;
      tenancy.create_body["gpu_uuids"] = json::array{"0"};
      tenancy.labels = {{"model", id}};
      tenancy.annotations = {{"example.com/serves", id}};
    }
    return written(bind_edit(provider, tenancy));
  }
  Made routed() const {
    return engine(EngineState::awake).written(route_edit(provider)).with([](Provider& it) {
      it.progress.is_routed = true;
    });
  }
  Made derouted() const { return written(deroute_edit(provider)); }
  Made drained() const {
    return derouted().with([](Provider& it) { it.progress.is_drained = true; });
  }
  Made slept() const {
    return drained().with([](Provider& it) { it.progress.has_slept = true; });
  }
  Made unbound(Duration ago = 0s) const { return written(unbind_edit(provider, wall - ago)); }
  Made sleeping(const std::string& id, Duration ago, std::uint16_t port = 8005) const {
    return bound("earlier", id).holding(id, port).routed().slept().unbound(ago);
  }
  // What a new controller knows.
  Made recovered() const {
    return with([](Provider& it) { it.progress = {.since = start, .stage_since = start}; });
  }
  Made deleted() const {
    return pod([](Pod& it) {
      it.metadata.deletion_timestamp = wall;
      it.metadata.deletion_grace_period_seconds = 30;
    });
  }
  Made exited(int code) const {
    return pod([&](Pod& it) {
      it.status.container_statuses[0].state = {.terminated =
                                                   api::ContainerPhase{.exit_code = code}};
    });
  }
  Made restarted() const {
    return pod([](Pod& it) { ++it.status.container_statuses[0].restart_count; });
  }
  Made in(const std::string& ns) const {
    return pod([&](Pod& it) { it.metadata.ns = ns; });
  }

  Provider provider;
};

inline Made made_of(Pod pod) {
  Made made;
  made.provider.update(std::make_shared<const Pod>(std::move(pod)), start);
  return made;
}

// Bound, with its container running and its engine not yet heard from.
inline Made direct(const std::string& name = "direct", const std::string& gpus = "0") {
  Pod pod = running_pod(name);
  pod.metadata.annotations = {{std::string(annotation::nominal), name},
                              {std::string(annotation::accelerators), gpus},
                              {std::string(annotation::awake_labels), R"({"model":"a"})"}};
  pod.metadata.labels = {{std::string(label::sleeping), "false"}};
  return made_of(std::move(pod)).bound();
}

inline Made sleeper(const std::string& name = "direct", Duration ago = 0s,
                    const std::string& gpus = "0") {
  return direct(name, gpus).routed().slept().unbound(ago);
}

// Unbound, listed and empty.
inline Made launcher(const std::string& name = "launcher") {
  Pod pod = running_pod(name);
  pod.metadata.annotations = {{std::string(annotation::node_hash), "hash"}};
  pod.metadata.labels = {{std::string(label::launcher_config), "config"},
                         {std::string(label::sleeping), "true"}};
  return made_of(std::move(pod)).with([](Provider& it) {
    it.instances.emplace();
    it.was_asked = it.was_listed = true;
  });
}

inline Requester requester(const std::string& name = "asker") {
  Pod pod = running_pod(name);
  pod.metadata.annotations.emplace(annotation::server_patch, "{}");
  return {.pod = std::make_shared<const Pod>(std::move(pod)), .notes_since = start};
}

inline NodeState node_with(const std::vector<Made>& providers) {
  NodeState node;
  for (const Made& each : providers)
    node.providers[each.provider.pod->metadata.uid] = std::make_shared<Provider>(each.provider);
  return node;
}

}  // namespace drover::actuation::scene
