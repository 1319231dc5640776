#include <cstdio>
#include <exception>

#include <CLI/CLI.hpp>
#include <openssl/crypto.h>

#include "base/files.h"
#include "cli/commands.h"

namespace drover::cli {

CLI::App& add_command(CLI::App& app, Action& chosen, const std::string& name,
                      const std::string& summary, const std::string& example, Action action) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.footer("Example:\n  " + example);
  command.callback([&chosen, action = std::move(action)] { chosen = action; });
  return command;
}

CLI::Option* add_output(CLI::App& command, std::string& format) {
  const auto check = [](const std::string& given) {
    return given == "text" || given == "json" ? "" : "must be text or json";
  };
  return command.add_option("-o,--output", format, "The format")->check(check, "{text,json}");
}

namespace {

int run(int argc, char** argv) {
  CLI::App app("Drover runs language models on Kubernetes.", "drover");
  app.set_version_flag("--version", "drover " DROVER_VERSION);
  app.footer("Example:\n  drover route --endpoints 10.0.0.5:8000,10.0.0.6:8000");
  app.require_subcommand(0, 1);
  app.option_defaults()->always_capture_default();
  app.get_formatter()->enable_footer_formatting(false);

  Action chosen;
  add_run_command(app, chosen);
  add_serve_command(app, chosen);
  add_status_command(app, chosen);
  add_explain_command(app, chosen);
  add_eval_command(app, chosen);
  add_plan_command(app, chosen);
  add_route_command(app, chosen);
  add_epp_command(app, chosen);
  add_cluster_commands(app, chosen);
  add_install_command(app, chosen);
  add_launch_command(app, chosen);
  add_load_command(app, chosen);
  add_drain_command(app, chosen);
  add_sidecar_command(app, chosen);
  add_llama_command(app, chosen);
  add_requester_command(app, chosen);
  add_launcher_command(app, chosen);
  add_driver_command(app, chosen);
  add_crds_command(app, chosen);
  add_uninstall_command(app, chosen);
  add_replay_command(app, chosen);
  add_completion_commands(app, chosen);
  add_reference_command(app, chosen);

  std::vector<std::string> words(argv + 1, argv + argc);
  adapt_picker_arguments(app, words);
  std::ranges::reverse(words);  // As CLI11 wants them.
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!chosen) {
    fmt::print(stderr, "{}", app.help());
    return 2;
  }
  raise_open_file_limit();
  const Result<> outcome = chosen();
  if (!outcome) fmt::print(stderr, "drover: {}\n", outcome.error().message);
  return outcome ? 0 : 1;
}

}  // namespace
}  // namespace drover::cli

int main(int argc, char** argv) {
  // A detached thread may still be using OpenSSL when the process exits.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  try {
    return drover::cli::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "drover: %s\n", error.what());  // NOLINT(modernize-use-std-print)
    return 1;
  }
}
