#include "evaluation/pods/render.h"

#include "base/text.h"
#include "evaluation/pods/parts.h"
#include "workload/json_edit.h"
#include "workload/loading.h"
#include "workload/marks.h"

namespace drover::evaluation {
namespace {

namespace json = boost::json;

constexpr std::int64_t unprivileged_user = 65532;

json::object core_object(std::string_view kind, const kube::ObjectMeta& metadata) {
  return {{"apiVersion", "v1"}, {"kind", kind}, {"metadata", kube::encode(metadata)}};
}

std::string merged_authorities(const Surroundings& seen) {
  constexpr std::array sources{std::pair{trusted_ca_name, "ca-bundle.crt"},
                               std::pair{trusted_ca_name, "odh-ca-bundle.crt"},
                               std::pair{service_ca_name, "service-ca.crt"}};
  std::string merged;
  for (const auto& [name, key] : sources) {
    const auto found = seen.ca_config_maps.find(name);
    if (found == seen.ca_config_maps.end()) continue;
    const std::string_view text = trim(kube::value_of(found->second, key));
    if (!text.empty()) merged += fmt::format("{}\n", text);
  }
  return merged;
}

json::object least_privilege() {
  return {{"allowPrivilegeEscalation", false},
          {"capabilities", json::object{{"drop", json::array(1, json::value("ALL"))}}}};
}

json::object pod_security(const pods::Recipe& recipe, bool has_claim) {
  if (const auto& given = recipe.job.spec.pod.security_context) return *given;
  json::object context{{"runAsNonRoot", true},
                       {"seccompProfile", json::object{{"type", "RuntimeDefault"}}}};
  // A new volume belongs to root.
  if (has_claim && recipe.settings.fs_group && !recipe.seen.namespace_assigns_groups) {
    context["fsGroup"] = *recipe.settings.fs_group;
    context["fsGroupChangePolicy"] = "OnRootMismatch";
  }
  return context;
}

json::object harness_container(const pods::Recipe& recipe, json::array mounts,
                               std::vector<std::string>& ignored) {
  const api::EvalContainer& given = recipe.job.spec.pod.container;
  json::object container{{"name", main_container},
                         {"image", recipe.settings.image},
                         {"command", pods::driver_command(recipe)},
                         {"args", pods::harness_args(recipe)},
                         {"env", pods::environment_for(recipe, ignored)},
                         {"volumeMounts", std::move(mounts)},
                         {"securityContext", given.security_context.value_or(least_privilege())}};
  if (!recipe.settings.pull_policy.empty())
    container["imagePullPolicy"] = recipe.settings.pull_policy;
  if (given.resources) container["resources"] = *given.resources;
  return container;
}

json::object installer(const pods::Recipe& recipe, const json::object& harness) {
  json::object container = workload::init_container(
      install_container, json::array{"drover", "install", pods::program_dir}, harness,
      {.image = recipe.settings.drover_image});
  workload::array_in(container, "volumeMounts")
      .push_back(workload::mount(pods::program_volume, pods::program_dir, false));
  json::object context = least_privilege();
  // Drover's image may name no user, and the kubelet would then refuse to start it.
  const auto& pod = recipe.job.spec.pod.security_context;
  if (!recipe.seen.namespace_assigns_groups && !(pod && pod->contains("runAsUser")))
    context["runAsUser"] = unprivileged_user;
  container["securityContext"] = std::move(context);
  return container;
}

json::object pod_spec(const pods::Recipe& recipe, pods::Storage storage,
                      std::vector<std::string>& ignored) {
  const api::EvalPod& given = recipe.job.spec.pod;
  json::object harness = harness_container(recipe, std::move(storage.mounts), ignored);
  json::object spec{{"restartPolicy", "Never"},
                    {"enableServiceLinks", false},
                    {"securityContext", pod_security(recipe, storage.has_claim)},
                    {"volumes", std::move(storage.volumes)}};
  json::array& first = workload::array_in(spec, "initContainers");
  first.push_back(installer(recipe, harness));
  for (json::object sidecar : given.side_cars) {
    sidecar["restartPolicy"] = "Always";  // The kubelet then stops it when the harness ends.
    first.push_back(std::move(sidecar));
  }
  workload::array_in(spec, "containers").push_back(std::move(harness));
  // Neither the driver nor the harness calls the API server, but a sidecar may.
  if (given.side_cars.empty()) spec["automountServiceAccountToken"] = false;
  if (given.affinity) spec["affinity"] = *given.affinity;
  const auto secrets =
      kube::value_of(recipe.job.metadata.annotations, workload::marks::pull_secrets);
  for (const std::string_view name : split(secrets, ',')) {
    if (!trim(name).empty())
      workload::array_in(spec, "imagePullSecrets").push_back(json::object{{"name", trim(name)}});
  }
  return spec;
}

}  // namespace

json::object owned_claim(const api::LMEvalJob& job, std::string_view name, std::string_view size) {
  json::object claim = core_object("PersistentVolumeClaim", pods::child_metadata(job, name));
  json::object& spec = workload::object_in(claim, "spec");
  workload::array_in(spec, "accessModes").emplace_back("ReadWriteOnce");
  workload::object_in(workload::object_in(spec, "resources"), "requests")["storage"] = size;
  return claim;
}

Checked<Rendered> render(const api::LMEvalJob& job, const Settings& settings,
                         const Surroundings& surroundings) {
  if (const auto fine = check(job, settings); !fine) return workload::Objected(fine.error());
  const std::string authorities =
      wants_ca_bundle(job, settings) ? merged_authorities(surroundings) : "";
  const pods::Recipe recipe{job, settings, surroundings, !authorities.empty()};
  auto storage = pods::storage_for(recipe);
  if (!storage) return workload::Objected(storage.error());

  Rendered made{.refused = refused_permissions(job, settings),
                .resumes = !pods::cache_dir_for(recipe).empty()};
  made.pod = core_object("Pod", pods::pod_metadata(recipe, made.ignored));
  made.pod["spec"] = pod_spec(recipe, std::move(*storage), made.ignored);
  if (const auto& managed = job.spec.outputs.pvc_managed)
    made.claim = owned_claim(job, child_name(job, "pvc"), managed->size);
  if (recipe.has_ca_bundle) {
    json::object map =
        core_object("ConfigMap", pods::child_metadata(job, child_name(job, "ca-bundle")));
    workload::object_in(map, "data")[pods::ca_key] = authorities;
    made.ca_config_map = std::move(map);
  }
  return made;
}

}  // namespace drover::evaluation
