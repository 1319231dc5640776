#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "discovery/kv_options.h"
#include "engine/scraping.h"
#include "routing/flow_options.h"
#include "routing/policy.h"

namespace drover::discovery {

struct EndpointsFile {
  std::string path;
  bool watch = false;
};

// What an EndpointPickerConfig says. The default is what runs without one.
struct RouterConfig {
  std::unique_ptr<routing::Policy> policy;  // Null for ours.
  routing::FlowOptions flow;
  engine::Scraping scraping;
  std::optional<KvOptions> kv;
  std::optional<EndpointsFile> endpoints_file;
  bool passthrough = true;  // Bodies on paths that no parser knows are routed unread.
};

// The error names the unknown plugin, key, gate or reference.
Result<RouterConfig> parse_router_config(std::string_view text);

}  // namespace drover::discovery
