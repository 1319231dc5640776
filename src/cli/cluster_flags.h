#pragma once

#include <filesystem>
#include <string>

#include <CLI/App.hpp>

#include "serve/serve.h"

namespace drover::cli {

// The one-machine cluster's folder: `given`, or else the usual one.
Result<std::filesystem::path> cluster_dir(const std::string& given);

// How a user's command finds its cluster.
struct ClusterFlags {
  void add_to(CLI::App& command);
  Result<serve::Cluster> find() const;

  kube::ConfigSources sources;
  std::string dir;
};

}  // namespace drover::cli
