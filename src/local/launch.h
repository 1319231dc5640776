#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/process.h"
#include "local/substitution.h"
#include "local/values.h"

// From a container's spec to the process that stands for it. Nothing here does anything.
namespace drover::local {

using VolumePaths = std::map<std::string, std::filesystem::path>;

// Where on this machine the container's files are, and what it is given besides its spec.
struct Placement {
  std::filesystem::path folder;  // The container's own.
  VolumePaths volumes;
  Environment inherited;
  // How the container is to name a path of ours.
  std::function<std::filesystem::path(const std::filesystem::path&)> shown = std::identity();

  std::filesystem::path home() const { return folder / "home"; }
  std::filesystem::path temporary() const { return folder / "tmp"; }
  std::filesystem::path kubeconfig() const { return folder / "kubeconfig"; }
  std::filesystem::path termination_log() const { return folder / "termination-log"; }
};

struct SubPath {
  std::filesystem::path volume;
  std::filesystem::path path;  // Must exist, and lie in `volume` once links are followed.
};

struct Launch {
  Command command;
  std::vector<SubPath> sub_paths;
  std::filesystem::path token_file;  // Empty if no service account is mounted.
  Environment declared;              // The spec's own variables, before any path was replaced.
  std::vector<Mount> mounts;

  // Another command in the same container, as exec probes and hooks are.
  Command beside(const std::vector<std::string>& argv) const;
};

std::set<SourceName> sources_of(const Container& container);

Result<Launch> plan_launch(const Surroundings& around, const Container& container,
                           const Placement& placement);

}  // namespace drover::local
