#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "local/values.h"

// Volumes whose files come from the API server.
namespace drover::local {

struct ProjectedFile {
  std::string content;
  mode_t mode = 0;

  bool operator==(const ProjectedFile&) const = default;
};
using ProjectedFiles = std::map<std::filesystem::path, ProjectedFile>;

// A configMap, secret or downwardAPI volume is a projected one with one source. Nothing for others.
std::optional<ProjectedVolume> as_projected(const Volume& volume);

std::set<SourceName> sources_of(const ProjectedVolume& volume);

// `tokens` holds one for each token source, by its path.
Result<ProjectedFiles> project(const Surroundings& around, const ProjectedVolume& volume,
                               const std::map<std::string, std::string>& tokens);

// All files change at one instant, as on a real node: each name is a link through "..data".
Result<> write_projection(const std::filesystem::path& folder, const ProjectedFiles& files);

}  // namespace drover::local
