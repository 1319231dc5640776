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

// -o, which is "text" or "json".
CLI::Option* add_output(CLI::App& command, std::string& format);

void add_run_command(CLI::App& app, Action& chosen);
void add_route_command(CLI::App& app, Action& chosen);
void add_epp_command(CLI::App& app, Action& chosen);
void add_serve_command(CLI::App& app, Action& chosen);
void add_eval_command(CLI::App& app, Action& chosen);
void add_status_command(CLI::App& app, Action& chosen);
void add_explain_command(CLI::App& app, Action& chosen);
void add_completion_commands(CLI::App& app, Action& chosen);
void add_reference_command(CLI::App& app, Action& chosen);
void add_plan_command(CLI::App& app, Action& chosen);
void add_load_command(CLI::App& app, Action& chosen);
void add_install_command(CLI::App& app, Action& chosen);
void add_launch_command(CLI::App& app, Action& chosen);
void add_drain_command(CLI::App& app, Action& chosen);
void add_sidecar_command(CLI::App& app, Action& chosen);
void add_llama_command(CLI::App& app, Action& chosen);
void add_requester_command(CLI::App& app, Action& chosen);
void add_launcher_command(CLI::App& app, Action& chosen);
void add_driver_command(CLI::App& app, Action& chosen);
void add_cluster_commands(CLI::App& app, Action& chosen);
void add_uninstall_command(CLI::App& app, Action& chosen);
void add_crds_command(CLI::App& app, Action& chosen);
void add_replay_command(CLI::App& app, Action& chosen);

// Lets the arguments of llm-d's picker work as they are: with no command, or with Go's single
// dashes. `words` are those after the program's name.
void adapt_picker_arguments(const CLI::App& app, std::vector<std::string>& words);

}  // namespace drover::cli
