#include <algorithm>

#include <fmt/ranges.h>

#include "workload/dual.h"
#include "workload/json_edit.h"
#include "workload/loading.h"
#include "workload/marks.h"
#include "workload/render.h"
#include "workload/validation.h"

namespace drover::workload {
namespace {

constexpr std::string_view program_volume = "drover";
constexpr std::string_view program_dir = "/drover";

// All that a tier's pods are made from, but for their template.
struct Recipe {
  const api::InferenceService& service;
  const Models& models;
  const Site& site;
  const Wishes& wishes;
  const Flavors& flavors;
  bool managed;
};

api::SchedulingSpec scheduling_of(const json::object& pod) {
  return kube::decode<api::SchedulingTemplate>(pod).value().spec;
}

bool has_soft_preferences(const json::object& pod) {
  const api::SchedulingSpec spec = scheduling_of(pod);
  return !spec.affinity.node_affinity.preferred.empty() ||
         !spec.affinity.pod_affinity.preferred.empty() ||
         !spec.affinity.pod_anti_affinity.preferred.empty() ||
         std::ranges::contains(spec.topology_spread_constraints, api::Spread::When::schedule_anyway,
                               &api::Spread::when_unsatisfiable);
}

std::int64_t accelerators_in(const json::object& resources) {
  std::int64_t count = 0;
  for (const auto& [name, amount] : kube::decode<api::Resources>(resources).value().limits) {
    if (is_accelerator(name)) count += amount.units();
  }
  return count;
}

void fit_to_flavor(json::object& runner, const api::Flavor& flavor) {
  json::object& resources = object_in(runner, "resources");
  for (const auto& [name, amount] : flavor.limits) {
    for (const char* side : {"limits", "requests"})
      object_in(resources, side)[name] = amount.text();
  }
  const std::int64_t gpus = std::max<std::int64_t>(accelerators_in(resources), 1);
  // Ours come first, since a variable can refer only to those before it.
  json::array env{pod_ip_variable(), variable("DROVER_GPUS", std::to_string(gpus))};
  for (const auto& [name, text] : flavor.params) put_entry(env, variable(name, text));
  for (json::value& own : array_in(runner, "env")) {
    if (!flavor.params.contains(kube::string_at(own, "/name")))
      put_entry(env, std::move(own.get_object()));
  }
  runner["env"] = std::move(env);
}

void offer_entries(json::object& parent, std::string_view key, const json::array& entries) {
  for (const json::value& each : entries) offer_entry(array_in(parent, key), each.get_object());
}

bool chooses_its_user(const json::object& pod_or_container) {
  const json::value* given = pod_or_container.if_contains("securityContext");
  const json::object* context = given != nullptr ? given->if_object() : nullptr;
  return context != nullptr &&
         (context->contains("runAsUser") || context->contains("runAsNonRoot"));
}

json::object as_cache_user(json::object loader, const json::object& spec, const Recipe& recipe) {
  const Site& site = recipe.site;
  if (site.cache_user && !site.cache_dir.empty() && recipe.wishes.uses_cache.value_or(true) &&
      !chooses_its_user(spec) && !chooses_its_user(loader))
    object_in(loader, "securityContext")["runAsUser"] = *site.cache_user;
  return loader;
}

Checked<> equip_runner(json::object& spec, const Recipe& recipe, bool serves) {
  json::object* found = find_entry(array_in(spec, "containers"), runner_name);
  if (found == nullptr) return {};
  json::object& runner = *found;  // It lies in a list of its own, so `spec` may grow.
  fit_to_flavor(runner, recipe.flavors.empty() ? api::Flavor() : recipe.flavors.front());
  const auto loading =
      loading_for(recipe.models, runner, recipe.service.metadata.ns, recipe.wishes, recipe.site);
  if (!loading) return Objected(loading.error());
  offer_entries(runner, "env", loading->env);
  for (const json::value& each : loading->env_from) array_in(runner, "envFrom").push_back(each);
  offer_entries(runner, "volumeMounts", loading->mounts);
  offer_entry(array_in(runner, "volumeMounts"), mount(program_volume, program_dir, true));
  if (serves && object_in(runner, "lifecycle")["preStop"].is_null()) {
    const json::array drain{drover_program, "drain", "--engine",
                            fmt::format(":{}", serving_port(recipe.service))};
    object_in(object_in(object_in(runner, "lifecycle"), "preStop"), "exec")["command"] = drain;
  }

  json::object install = init_container(
      installer_name, json::array{"drover", "install", program_dir}, runner, recipe.site);
  array_in(install, "volumeMounts").push_back(mount(program_volume, program_dir, false));
  // Sidecars that the template starts first, such as a proxy, stay first. The rest find the
  // weights.
  json::array& own = array_in(spec, "initContainers");
  json::array all(own.begin(), std::ranges::find_if(own, [](const json::value& each) {
                    return kube::string_at(each, "/restartPolicy") != "Always";
                  }));
  put_entry(all, std::move(install));
  for (const json::value& each : loading->init_containers)
    put_entry(all, as_cache_user(each.get_object(), spec, recipe));
  for (const json::value& each : own) put_entry(all, each.get_object());
  own = std::move(all);
  offer_entries(spec, "volumes", loading->volumes);
  offer_entry(array_in(spec, "volumes"), empty_dir(program_volume));
  return {};
}

void grant_wishes(json::object& spec, const Recipe& recipe) {
  const Wishes& wishes = recipe.wishes;
  for (const json::value& each : wishes.tolerations) array_in(spec, "tolerations").push_back(each);
  for (const std::string& name : wishes.pull_secrets)
    offer_entry(array_in(spec, "imagePullSecrets"), {{"name", name}});
  // The API server fills each of these from the other, so one that we did not own would linger.
  if (!wishes.service_account.empty()) {
    for (const char* field : {"serviceAccountName", "serviceAccount"})
      spec[field] = wishes.service_account;
  }
  if (!wishes.priority_class.empty()) spec["priorityClassName"] = wishes.priority_class;
  if (!recipe.site.scheduler_name.empty())
    spec.emplace("schedulerName", recipe.site.scheduler_name);
  if (recipe.managed) offer_entry(array_in(spec, "schedulingGates"), {{"name", marks::gate}});
  if (json::object* sidecar = find_entry(array_in(spec, "containers"), sidecar_name))
    sidecar->emplace("image", recipe.site.image);
}

void mark_pod(json::object& metadata, const Recipe& recipe, bool serves) {
  const api::OpenModel& main = *recipe.models.front();
  json::object& labels = object_in(metadata, "labels");
  labels[marks::model] = main.metadata.name;
  labels[marks::family] = main.spec.family_name;
  labels[marks::service] = recipe.service.metadata.name;
  if (serves) labels[marks::serves] = recipe.service.metadata.name;

  const auto annotate = [&](std::string_view key, const std::string& text) {
    if (!text.empty()) object_in(metadata, "annotations")[key] = text;
  };
  annotate(marks::claimed_flavors,
           fmt::to_string(fmt::join(recipe.service.spec.model_claims.inference_flavors, ",")));
  annotate(marks::flavors, recipe.flavors.empty() ? "" : flavor_record(recipe.flavors));
  annotate("drover.dev/restarted-at", recipe.wishes.restarted_at);
}

Checked<json::object> finish_pod(json::object pod, const Recipe& recipe, bool serves) {
  const api::NodeAffinity own = scheduling_of(pod).affinity.node_affinity;
  mark_pod(object_in(pod, "metadata"), recipe, serves);
  json::object& spec = object_in(pod, "spec");
  if (const api::NodeAffinity narrowed = with_flavors(own, recipe.flavors); narrowed != own)
    object_in(spec, "affinity")["nodeAffinity"] = kube::encode(narrowed);
  grant_wishes(spec, recipe);
  return equip_runner(spec, recipe, serves).transform([&] { return std::move(pod); });
}

Checked<Tier> tier_of(const Recipe& recipe) {
  const api::WorkloadTemplate& given = recipe.service.spec.workload_template;
  auto worker = finish_pod(given.worker_template, recipe, !given.is_multi_host());
  if (worker && recipe.wishes.sleeps.value_or(false))
    worker = requester_for(std::move(*worker), recipe.service, recipe.wishes, recipe.site);
  if (!worker) return Objected(worker.error());
  Tier tier{.flavors = recipe.flavors, .worker = std::move(*worker)};
  if (!given.is_multi_host()) return tier;
  return finish_pod(given.leader_template.value_or(given.worker_template), recipe, true)
      .transform([&](json::object leader) {
        tier.leader = std::move(leader);
        return std::move(tier);
      });
}

}  // namespace

std::int32_t serving_port(const api::InferenceService& service) {
  const api::WorkloadTemplate& given = service.spec.workload_template;
  json::object pod = given.leader_template.value_or(given.worker_template);
  json::array& containers = array_in(object_in(pod, "spec"), "containers");
  json::object* runner = find_entry(containers, runner_name);
  json::array& ports =
      array_in(runner != nullptr ? *runner : containers.at(0).as_object(), "ports");
  if (const json::object* named = find_entry(ports, "http")) ports = json::array(1, *named);
  std::vector<std::int32_t> numbers;
  for (const json::value& each : ports)
    numbers.push_back(kube::decode<api::ContainerPort>(each).value().container_port);
  return numbers.empty() || std::ranges::contains(numbers, engine_port) ? engine_port
                                                                        : numbers.front();
}

std::string_view site_image_in(const json::value& pod) {
  for (int index = 0;; ++index) {
    const std::string entry = fmt::format("/spec/initContainers/{}/", index);
    const std::string_view name = kube::string_at(pod, entry + "name");
    if (name == installer_name) return kube::string_at(pod, entry + "image");
    if (name.empty()) break;
  }
  const bool is_requester = kube::string_at(pod, "/spec/containers/0/command/1") == "requester";
  return is_requester ? kube::string_at(pod, "/spec/containers/0/image") : "";
}

Checked<std::vector<Tier>> tiers_for(const api::InferenceService& service, const Models& models,
                                     const Site& site) {
  const auto wishes =
      check(service).and_then([&] { return Wishes::read(service.metadata.annotations); });
  if (!wishes) return Objected(wishes.error());
  const auto flavors =
      claimed_flavors(*models.front(), service.spec.model_claims.inference_flavors);
  if (!flavors) return Objected(flavors.error());
  const api::WorkloadTemplate& given = service.spec.workload_template;
  const bool managed = wishes->managed.value_or(site.managed);
  const bool apart =
      managed || given.is_multi_host() || has_soft_preferences(given.worker_template);

  std::vector<Tier> tiers;
  for (const Flavors& run : tiers_of(*flavors, apart)) {
    auto tier = tier_of({service, models, site, *wishes, run, managed});
    if (!tier) return Objected(tier.error());
    tiers.push_back(std::move(*tier));
  }
  return tiers;
}

}  // namespace drover::workload
