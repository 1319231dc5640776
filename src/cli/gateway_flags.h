#pragma once

#include <string>

#include "cli/router.h"

namespace drover::cli {

// The gateway's port and limits, and the status port beside it.
struct GatewayFlags {
  void add_to(CLI::App& command, RouterFlags& router);

  // Gives the gateway, and sets its address.
  Result<gateway::Gateway*> open(Router& router, Router::Addresses& addresses) const;

  Result<> start(Router& router, const Router::Addresses& addresses) const;

  net::HostPort listen{default_host(), 8080};
  net::HostPort metrics_listen{default_host(), 9090};
  const CLI::Option* metrics_flag = nullptr;
  gateway::Options options;
  std::string tls_certificate;
  std::string tls_key;
};

}  // namespace drover::cli
