#pragma once

#include <optional>
#include <string>

#include <CLI/App.hpp>

#include "discovery/router_config.h"

namespace drover::cli {

// How requests are admitted and where they go: the same for every front door.
class RoutingFlags {
 public:
  void add_to(CLI::App& command);

  // The config if there is one, with the flags that were given laid over it.
  Result<discovery::RouterConfig> resolve() const;

  bool has_config() const { return !config_file_.empty() || !config_text_.empty(); }

  std::size_t fallbacks = 0;

 private:
  void add_flow_flags(CLI::App& command);
  void add_kv_flags(CLI::App& command);
  Result<discovery::RouterConfig> read_config() const;
  discovery::KvOptions with_kv_flags(discovery::KvOptions kv) const;
  bool given(const std::string& flag) const { return command_->count(flag) > 0; }

  const CLI::App* command_ = nullptr;
  std::string config_file_;
  std::string config_text_;
  routing::FlowOptions flow_;
  std::size_t max_concurrency_ = 0;
  bool kv_events_ = false;
  discovery::KvOptions kv_;
};

}  // namespace drover::cli
