#include "local/claims.h"

#include "base/async.h"
#include "base/log.h"
#include "kube/informer.h"

namespace drover::local {

struct ClaimSpec {
  std::string volume_name;
  std::string storage_class_name;
  std::vector<std::string> access_modes;
  Resources resources;
};
BOOST_DESCRIBE_STRUCT(ClaimSpec, (), (volume_name, storage_class_name, access_modes, resources))

struct Claim {
  static constexpr kube::Resource resource{"", "v1", "PersistentVolumeClaim",
                                           "persistentvolumeclaims"};
  kube::ObjectMeta metadata;
  ClaimSpec spec;
};
BOOST_DESCRIBE_STRUCT(Claim, (), (metadata, spec))

struct PersistentVolumeSpec {
  std::string persistent_volume_reclaim_policy;
  std::optional<HostPath> host_path;
  std::optional<HostPath> local;
};
BOOST_DESCRIBE_STRUCT(PersistentVolumeSpec, (),
                      (persistent_volume_reclaim_policy, host_path, local))

struct PersistentVolumeStatus {
  std::string phase;
};
BOOST_DESCRIBE_STRUCT(PersistentVolumeStatus, (), (phase))

struct PersistentVolume {
  static constexpr kube::Resource resource{"", "v1", "PersistentVolume", "persistentvolumes",
                                           false};
  kube::ObjectMeta metadata;
  PersistentVolumeSpec spec;
  PersistentVolumeStatus status;
};
BOOST_DESCRIBE_STRUCT(PersistentVolume, (), (metadata, spec, status))

namespace {

constexpr std::string_view provisioner = "drover.dev/local";
constexpr std::string_view provisioned_by = "pv.kubernetes.io/provisioned-by";

std::string volume_name_for(const Claim& claim) { return "pvc-" + claim.metadata.uid; }

// The controller manager names the provisioner once it has found no existing volume that fits.
bool awaits_volume(const Claim& claim) {
  return claim.spec.volume_name.empty() && !claim.metadata.deletion_timestamp &&
         kube::value_of(claim.metadata.annotations, "volume.kubernetes.io/storage-provisioner") ==
             provisioner;
}

bool is_provisioned_here(const PersistentVolume& volume) {
  return kube::value_of(volume.metadata.annotations, provisioned_by) == provisioner;
}

bool awaits_deletion(const PersistentVolume& volume) {
  return is_provisioned_here(volume) && volume.status.phase == "Released" &&
         volume.spec.persistent_volume_reclaim_policy == "Delete" &&
         !volume.metadata.deletion_timestamp;
}

boost::json::object volume_for(const Claim& claim, const Folder& folder) {
  const std::string name = volume_name_for(claim);
  return {
      {"metadata", {{"name", name}, {"annotations", {{provisioned_by, provisioner}}}}},
      {"spec",
       {{"storageClassName", claim.spec.storage_class_name},
        {"accessModes", kube::encode(claim.spec.access_modes)},
        {"capacity", kube::encode(claim.spec.resources.requests)},
        {"persistentVolumeReclaimPolicy", "Delete"},
        {"hostPath", {{"path", (folder.claims() / name).native()}, {"type", "DirectoryOrCreate"}}},
        {"claimRef",
         {{"namespace", claim.metadata.ns},
          {"name", claim.metadata.name},
          {"uid", claim.metadata.uid}}}}}};
}

Task<Result<>> settle_claims(kube::Client& client, const Folder& folder,
                             const kube::Store<Claim>& claims,
                             const kube::Store<PersistentVolume>& volumes) {
  Result<> outcome;
  for (const auto& claim : claims.list()) {
    if (!awaits_volume(*claim) || volumes.get({"", volume_name_for(*claim)})) continue;
    const auto made =
        co_await client.create(PersistentVolume::resource, volume_for(*claim, folder));
    if (!made && !made.error().already_exists()) outcome = Failure(made.error());
  }
  for (const auto& volume : volumes.list()) {
    if (!awaits_deletion(*volume)) continue;
    co_await remove_tree_in_thread(folder.claims() / volume->metadata.name);
    const auto removed = co_await client.remove(kube::ref(*volume));
    if (!removed && !removed.error().not_found()) outcome = Failure(removed.error());
  }
  co_return outcome;
}

}  // namespace

Task<> provision_claims(kube::Client& client, const Folder& folder) {
  kube::Informer<Claim> claims(client);
  kube::Informer<PersistentVolume> volumes(client);
  Event changed;
  bool dirty = false;
  const auto wake = [&](const auto& /*before*/, const auto& /*after*/) {
    dirty = true;
    changed.notify_all();
  };
  const auto on_claim = claims.on_change(wake);
  const auto on_volume = volumes.on_change(wake);
  TaskGroup watching;
  watching.spawn(claims.run());
  watching.spawn(volumes.run());
  while (true) {
    while (!std::exchange(dirty, false)) co_await changed.wait();
    const Result<> settled = co_await settle_claims(client, folder, claims, volumes);
    if (settled) continue;
    log::warn("cannot provision volumes", {{"error", settled.error().message}});
    co_await sleep_for(2s);
    dirty = true;
  }
}

Task<Result<HostPath>> locate_claim(kube::Client& client, const Folder& folder, kube::Key claim) {
  const auto found = co_await client.get<Claim>(claim);
  if (!found) co_return Failure(found.error());
  if (found->spec.volume_name.empty()) co_return fail("claim {:?} is not bound", claim.name);
  const kube::Key key{"", found->spec.volume_name};
  const auto volume = co_await client.get<PersistentVolume>(key);
  if (!volume) co_return Failure(volume.error());
  // By name rather than by the stored path, since the cluster's folder may have been moved.
  if (is_provisioned_here(*volume))
    co_return HostPath{folder.claims() / key.name, "DirectoryOrCreate"};
  if (volume->spec.host_path) co_return *volume->spec.host_path;
  if (volume->spec.local) co_return *volume->spec.local;
  co_return fail("persistent volume {:?} is neither hostPath nor local", key.name);
}

}  // namespace drover::local
