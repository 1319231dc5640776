#pragma once

#include <functional>

#include <CLI/App.hpp>

#include "base/error.h"

namespace drover::cli {

// What the chosen command does, once all flags are parsed. `main` prints its error.
using Action = std::function<Result<>()>;

// Adds a subcommand whose `--help` ends with the example. Choosing it sets `chosen` to `action`.
CLI::App& add_command(CLI::App& app, Action& chosen, const std::string& name,
                      const std::string& summary, const std::string& example, Action action);

void add_run_command(CLI::App& app, Action& chosen);
void add_route_command(CLI::App& app, Action& chosen);
void add_drain_command(CLI::App& app, Action& chosen);
void add_cluster_commands(CLI::App& app, Action& chosen);
void add_crds_command(CLI::App& app, Action& chosen);

}  // namespace drover::cli
