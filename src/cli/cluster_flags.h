#pragma once

#include <string>

#include <CLI/App.hpp>

#include "serve/serve.h"

namespace drover::cli {

// How a user's command finds its cluster.
struct ClusterFlags {
  void add_to(CLI::App& command);
  Result<serve::Cluster> find() const;

  kube::ConfigSources sources;
  std::string dir;
};

}  // namespace drover::cli
