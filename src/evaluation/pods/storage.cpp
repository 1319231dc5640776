// The pod's volumes, and the main container's mounts.

#include <filesystem>

#include "base/text.h"
#include "evaluation/pods/parts.h"
#include "workload/json_edit.h"

namespace drover::evaluation::pods {
namespace {

// "/a/b/" and "/a//b" are one place.
std::string mount_place(const json::value& mount) {
  std::string path =
      (std::filesystem::path("/") / kube::string_at(mount, "/mountPath")).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

bool mounts_at(const json::array& mounts, std::string_view path) {
  return std::ranges::contains(mounts, path, mount_place);
}

class StorageBuilder {
 public:
  explicit StorageBuilder(const api::EvalPod& pod)
      : asked_(pod.container.volume_mounts.begin(), pod.container.volume_mounts.end()) {}

  json::object& add(std::string_view name, std::string_view path, std::string_view kind,
                    json::object source, bool read_only = true) {
    made.volumes.push_back(json::object{{"name", name}, {kind, std::move(source)}});
    return made.mounts.emplace_back(workload::mount(name, path, read_only)).get_object();
  }

  // The job may put a volume of its own there instead.
  void add_scratch(std::string_view name, std::string_view path) {
    if (!mounts_at(asked_, path)) add(name, path, "emptyDir", {}, false);
  }

  void add_claim(std::string_view name, std::string_view path, std::string_view claim) {
    made.has_claim = true;
    // A kubelet never starts a pod that has one claim under two names.
    if (const json::object* known =
            workload::find_entry(made.volumes, claim, "/persistentVolumeClaim/claimName")) {
      made.mounts.push_back(workload::mount(known->at("name").get_string(), path, false));
    } else {
      add(name, path, "persistentVolumeClaim", {{"claimName", claim}}, false);
    }
  }

  Storage made;

 private:
  json::array asked_;
};

void add_working_folders(StorageBuilder& storage, const Recipe& recipe) {
  const api::EvalSpec& spec = recipe.job.spec;
  storage.add(program_volume, program_dir, "emptyDir", {});
  if (spec.outputs.has_claim()) {
    storage.add_claim(
        "outputs", output_dir,
        spec.outputs.pvc_managed ? child_name(recipe.job, "pvc") : spec.outputs.pvc_name);
  } else {
    storage.add_scratch("drover-output", output_dir);
  }
  if (spec.offline && !spec.offline->storage.pvc_name.empty()) {
    storage.add_claim("offline", hub_home, spec.offline->storage.pvc_name);
  } else {
    storage.add_scratch("drover-hub", hub_home);
  }
  storage.add_scratch("drover-tasks", tasks_dir);
  storage.add_scratch("drover-catalogs", catalogs_dir);
  if (cache_dir_for(recipe) == resume_dir)
    storage.add_claim("drover-answers", resume_dir, recipe.seen.resume_claim);
}

void add_given_files(StorageBuilder& storage, const Recipe& recipe) {
  const api::EvalSpec& spec = recipe.job.spec;
  json::array datasets;
  for (const std::string& name : recipe.job.dataset_names())
    datasets.push_back(json::object{{"configMap", json::object{{"name", name}}}});
  if (!datasets.empty())
    storage.add("drover-datasets", datasets_dir, "projected", {{"sources", std::move(datasets)}});

  if (spec.offline && spec.offline->storage.s3 && spec.offline->storage.s3->ca_bundle) {
    // Its type says Secret, but TrustyAI mounts a ConfigMap, so users have both.
    const json::object either{{"name", spec.offline->storage.s3->ca_bundle->name},
                              {"optional", true}};
    const json::array sources{json::object{{"secret", either}},
                              json::object{{"configMap", either}}};
    storage.add("certificates-s3", bucket_ca_dir, "projected", {{"sources", sources}});
  }
  if (spec.outputs.oci && spec.outputs.oci->docker_config_json) {
    const api::SecretKey& config = *spec.outputs.oci->docker_config_json;
    json::array items;
    items.push_back(json::object{{"key", config.key}, {"path", docker_config_file}});
    storage.add("docker-config", docker_config_dir, "secret",
                {{"secretName", config.name}, {"items", std::move(items)}});
  }
  if (recipe.has_ca_bundle) {
    storage.add(ca_volume, ca_file, "configMap",
                {{"name", child_name(recipe.job, "ca-bundle")}})["subPath"] = ca_key;
  }
}

Checked<> check_mount(const json::value& mount, json::array& volumes, std::string_view where) {
  const std::string_view name = kube::string_at(mount, "/name");
  if (kube::string_at(mount, "/mountPath").empty())
    return workload::object("InvalidSpec", "{}: each needs a mountPath", where);
  if (workload::find_entry(volumes, name) == nullptr) {
    return workload::object("InvalidSpec", "{}: pod.volumes has no volume {:?}", where,
                            truncate(name, 80));
  }
  return {};
}

Checked<> add_own_volumes(Storage& storage, const api::EvalPod& pod) {
  for (const json::value each : pod.volumes) {
    const std::string_view name = kube::string_at(each, "/name");
    if (name.empty()) return workload::object("InvalidSpec", "pod.volumes: each needs a name");
    if (workload::find_entry(storage.volumes, name) != nullptr || name == "drover-answers")
      return workload::object("InvalidSpec", "pod.volumes: the name {:?} is taken", name);
    storage.has_claim |= each.get_object().contains("persistentVolumeClaim");
    storage.volumes.push_back(each);
  }
  return {};
}

Checked<> add_own_mounts(Storage& storage, const api::EvalPod& pod) {
  constexpr std::string_view where = "pod.container.volumeMounts";
  for (const json::value each : pod.container.volume_mounts) {
    if (auto fine = check_mount(each, storage.volumes, where); !fine) return fine;
    const std::string place = mount_place(each);
    if (mounts_at(storage.mounts, place) || place == resume_dir ||
        place.starts_with(fmt::format("{}/", program_dir))) {
      return workload::object("InvalidSpec", "{}: the path {:?} is taken", where, place);
    }
    storage.mounts.push_back(each);
  }
  for (json::object sidecar : pod.side_cars) {
    for (const json::value& each : workload::array_in(sidecar, "volumeMounts")) {
      if (auto fine = check_mount(each, storage.volumes, "pod.sideCars' volumeMounts"); !fine)
        return fine;
    }
  }
  return {};
}

}  // namespace

Checked<Storage> storage_for(const Recipe& recipe) {
  const api::EvalPod& pod = recipe.job.spec.pod;
  StorageBuilder storage(pod);
  add_working_folders(storage, recipe);
  add_given_files(storage, recipe);
  return add_own_volumes(storage.made, pod)
      .and_then([&] { return add_own_mounts(storage.made, pod); })
      .transform([&] { return std::move(storage.made); });
}

}  // namespace drover::evaluation::pods
