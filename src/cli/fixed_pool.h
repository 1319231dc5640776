#pragma once

#include <optional>
#include <string>
#include <vector>

#include <CLI/App.hpp>

#include "discovery/directory.h"
#include "discovery/router_config.h"

namespace drover::cli {

CLI::Option* add_endpoints(CLI::App& command, std::vector<std::string>& lists);

// The one pool of a router without Kubernetes: from --endpoints, or from a config's file.
struct FixedPool {
  static Result<FixedPool> read(const std::vector<std::string>& lists,
                                std::optional<discovery::EndpointsFile> file,
                                discovery::Pool named = {});

  // Goes on for as long as the file is watched.
  Task<> feed(discovery::Directory& directory) const;

  discovery::Pool pool;
  std::optional<discovery::EndpointsFile> file;
};

}  // namespace drover::cli
