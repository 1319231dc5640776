#include "overview/gpu_map.h"

#include <algorithm>
#include <set>

#include "actuation/pods/marks.h"
#include "base/text.h"
#include "kube/json_text.h"
#include "overview/trace.h"
#include "workload/dual.h"
#include "workload/marks.h"

namespace drover::overview {
namespace {

namespace noted = actuation::annotation;

constexpr std::int64_t most_gpus_shown = 256;

// Who is on a node, with the GPUs that it names.
struct Seated {
  Occupant occupant;
  std::vector<std::string> ids;
};

std::vector<std::string> gpu_ids_of(const Pod& pod) {
  std::vector<std::string> ids;
  for (const std::string_view id : split(pod.annotation(noted::accelerators), ',')) {
    if (std::ssize(ids) < most_gpus_shown) ids.emplace_back(id);
  }
  return ids;
}

// "" for a pod that is no model's.
std::string model_in(const Index& index, const Pod& pod) {
  for (const std::string_view name :
       {pod.label(workload::marks::service), pod.annotation(noted::server_config),
        pod.label(workload::marks::model)}) {
    if (!name.empty()) return std::string(name);
  }
  const auto& pools = index.objects->pools;
  const auto pool = std::ranges::find_if(pools, [&](const api::InferencePool& each) {
    return each.metadata.ns == pod.metadata.ns && api::selects(each, pod.metadata);
  });
  if (pool != pools.end()) return pool->metadata.name;
  return pod.is_requester ? pod.metadata.name : "";
}

// A pair of dual pods is one occupant, named for its provider.
std::optional<Seated> seat_awake(const Index& index, const Pod& pod) {
  if (pod.has_ended() || pod.provides()) return std::nullopt;
  std::string model = model_in(index, pod);
  if (model.empty() && pod.gpus() == 0) return std::nullopt;
  const Pod* provider = pod.is_requester ? index.provider_of(pod) : nullptr;
  const kube::ObjectMeta& engine = provider != nullptr ? provider->metadata : pod.metadata;
  const Finding found = trace(index, pod);
  Occupant occupant{
      {engine.ns, engine.name, found.state, found.reason, "", engine.creation_timestamp},
      std::move(model),
      pod.gpus()};
  for (const api::ModelAdapter* adapter : index.adapters_on.all(engine.ns, engine.name))
    occupant.adapters.push_back(adapter->metadata.name);
  return Seated{std::move(occupant),
                pod.is_requester ? gpu_ids_of(pod) : std::vector<std::string>()};
}

std::vector<Seated> seated_on(const Index& index, const api::Node& node) {
  std::vector<Seated> seated;
  for (const Pod* pod : index.pods_on.all("", node.metadata.name)) {
    if (auto awake = seat_awake(index, *pod)) seated.push_back(std::move(*awake));
    for (const Sleeper& sleeper : sleepers_in(*pod)) {
      const Entry& entry = sleeper;
      seated.push_back(
          {{entry, sleeper.model, static_cast<std::int32_t>(sleeper.gpus.size())}, sleeper.gpus});
    }
  }
  return seated;
}

std::size_t gpus_of(const api::Node& node) {
  std::int64_t count = 0;
  for (const auto& [resource, amount] : node.status.capacity) {
    if (workload::is_accelerator(resource))
      count += std::clamp<std::int64_t>(amount.units(), 0, most_gpus_shown);
  }
  return static_cast<std::size_t>(std::min(count, most_gpus_shown));
}

// Ids that end in a place, as simulated ones do, get that. The others get the first that are left.
void name_gpus(const std::vector<Seated>& seated, std::vector<Gpu>& gpus) {
  std::set<std::string> ids;
  for (const Seated& each : seated) ids.insert(each.ids.begin(), each.ids.end());
  std::erase_if(ids, [&](const std::string& id) {
    const auto place = parse_number<std::size_t>(id.starts_with("GPU-") ? id.substr(4) : id);
    if (!place || *place >= gpus.size() || !gpus[*place].id.empty()) return false;
    gpus[*place].id = id;
    return true;
  });
  for (Gpu& gpu : gpus) {
    if (gpu.id.empty() && !ids.empty()) gpu.id = std::move(ids.extract(ids.begin()).value());
  }
}

void take_place(Occupant& occupant, std::vector<Gpu>& gpus, std::size_t place) {
  occupant.slots.push_back(static_cast<std::int32_t>(place));
  gpus[place].taken = gpus[place].taken || occupant.state != State::asleep;
}

// First those where nothing sleeps.
void take_free_places(Occupant& occupant, std::vector<Gpu>& gpus) {
  for (const bool is_named : {false, true}) {
    for (std::size_t place = 0; place < gpus.size(); ++place) {
      if (std::ssize(occupant.slots) < occupant.gpus && !gpus[place].taken &&
          gpus[place].id.empty() != is_named)
        take_place(occupant, gpus, place);
    }
  }
}

}  // namespace

std::vector<Sleeper> sleepers_in(const Pod& pod) {
  if (!pod.is_live() || !pod.provides()) return {};
  const std::string_view service = pod.label(workload::marks::service);
  const Sleeper common{
      {pod.metadata.ns, pod.metadata.name, State::asleep, "", "", pod.metadata.creation_timestamp},
      service.empty() ? pod.metadata.name : std::string(service),
      pod.spec.node_name,
      gpu_ids_of(pod)};
  std::vector<Sleeper> sleepers;
  const auto add = [&](std::string_view time) {
    sleepers.push_back(common);
    if (const auto since = parse_timestamp(time)) sleepers.back().since = *since;
  };
  if (!pod.is_launcher()) {
    if (pod.sleeps()) add(pod.annotation(noted::slept_at));
    return sleepers;
  }
  const auto times = kube::parse_json(pod.annotation(noted::slept_at)).value_or(nullptr);
  if (!times.is_object()) return {};
  for (const auto& [instance, time] : times.get_object()) {
    if (instance != pod.annotation(noted::instance_id)) add(kube::string_at(time, ""));
  }
  // Its labels name their configs, but not which instance has which.
  std::vector<std::string> configs;
  for (const auto& [key, value] : pod.metadata.labels) {
    if (key.starts_with(actuation::label::sleeper_prefix))
      configs.push_back(key.substr(actuation::label::sleeper_prefix.size()));
  }
  for (std::size_t i = 0; i < std::min(configs.size(), sleepers.size()); ++i) {
    sleepers[i].model = configs[i];
    if (sleepers.size() > 1) sleepers[i].since.reset();
  }
  return sleepers;
}

void map_gpus(const Index& index, const api::Node& node, Node& to) {
  std::vector<Seated> seated = seated_on(index, node);
  to.gpus.resize(gpus_of(node));
  name_gpus(seated, to.gpus);
  for (Seated& each : seated) {
    for (const std::string& id : each.ids) {
      const auto gpu = std::ranges::find(to.gpus, id, &Gpu::id);
      if (gpu != to.gpus.end()) take_place(each.occupant, to.gpus, gpu - to.gpus.begin());
    }
  }
  for (Seated& each : seated) {
    if (each.occupant.state != State::asleep) take_free_places(each.occupant, to.gpus);
    to.occupants.push_back(std::move(each.occupant));
  }
}

}  // namespace drover::overview
