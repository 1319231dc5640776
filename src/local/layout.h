#pragma once

#include <cstdint>
#include <string_view>

#include "base/process.h"
#include "local/folder.h"
#include "local/options.h"
#include "local/reservations.h"

// Where each part of a cluster listens, and the command that starts it.
namespace drover::local {

inline constexpr std::string_view loopback = "127.0.0.1";

struct Layout {
  Folder folder;
  ClusterOptions options;
  std::uint16_t etcd_port = 0;
  std::uint16_t api_port = 0;
  std::uint16_t node_port = 0;
  std::uint16_t metrics_port = 0;  // 0 if Drover does not run.
  std::uint16_t console_port = 0;  // Likewise for its console.
  net::HostPort gateway;           // Its port is 0 if it does not run.
  std::uint8_t pod_network = 0;
};

// Names every program that the cluster needs and PATH lacks.
Result<> check_programs();

// Reserves addresses, the folder's previous ones where they are free, and stores the choice.
Result<Layout> lay_out(const Folder& folder, const ClusterOptions& options,
                       Reservations& reservations);

Command etcd_command(const Layout& layout);
Command api_server_command(const Layout& layout);
Command scheduler_command(const Layout& layout);
Command controller_manager_command(const Layout& layout);
Command node_agent_command(const Layout& layout);
Command drover_command(const Layout& layout);

}  // namespace drover::local
