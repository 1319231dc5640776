#pragma once

#include <memory>
#include <string>

#include "cli/cluster_link.h"
#include "cli/router.h"

namespace drover::console {
class Console;
}

namespace drover::cli {

struct ConsoleFlags {
  // What the rest of the process decides.
  struct Context {
    Router& router;
    std::string own_gateway;  // The URL at which it listens, if it has one.
    std::string named_gateway;
    ClusterLink* cluster = nullptr;
  };

  void add_to(CLI::App& command);
  Result<> check() const;

  // After every other port, so that the default one never takes an address that a flag names.
  Result<std::shared_ptr<console::Console>> open(const Context& context) const;

  net::HostPort listen{"127.0.0.1", 8090};  // In a pod too.
  const CLI::Option* listen_flag = nullptr;
  std::string token_file;
};

}  // namespace drover::cli
