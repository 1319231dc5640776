#pragma once

#include <functional>
#include <map>
#include <string>

#include "discovery/replica_report.h"
#include "routing/figures.h"

namespace drover::console {

// The routers whose traffic the console shows, and whose gateways may take its chats.
struct Routers {
  using Contacts = std::map<std::string, discovery::ConsoleContact>;  // By the Lease's name.

  std::function<routing::Figures()> own_figures;  // Unset if this process routes nothing.
  std::string own_explain_key;
  std::function<Result<Contacts>()> others = [] { return Contacts(); };
};

}  // namespace drover::console
