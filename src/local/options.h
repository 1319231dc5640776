#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "net/address.h"

namespace drover::local {

struct ClusterOptions {
  std::filesystem::path dir;
  std::filesystem::path program;        // The drover binary.
  std::optional<net::HostPort> listen;  // The gateway's address, if the user chose it.
  std::vector<std::string> components;  // Empty for all.
  std::vector<std::string> nodes;       // Simulated ones, as `parse_simulated_node` takes them.
  std::filesystem::path catalog;        // Absolute, or empty for no managed capacity.
  bool allow_online = false;            // This and the next are permissions for evaluations.
  bool allow_code = false;

  bool runs_drover() const { return components != std::vector<std::string>{"none"}; }
  bool runs_gateway() const {
    return components.empty() || std::ranges::contains(components, "gateway");
  }
  bool runs_console() const {
    return components.empty() || std::ranges::contains(components, "console");
  }
};

}  // namespace drover::local
