#pragma once

#include "kube/client.h"
#include "local/folder.h"
#include "local/pod_spec.h"

// Persistent volumes that are folders in the cluster's own.
namespace drover::local {

// Until cancelled, gives a volume to each claim whose class names the provisioner drover.dev/local,
// and deletes the volume with its files when it is released.
Task<> provision_claims(kube::Client& client, const Folder& folder);

// The path of a claim that is bound to one of ours, or to a hostPath or local volume.
Task<Result<HostPath>> locate_claim(kube::Client& client, const Folder& folder, kube::Key claim);

}  // namespace drover::local
