#include "overview/explain.h"

#include <unistd.h>

#include "base/async.h"
#include "base/files.h"
#include "cli/commands.h"
#include "cli/view_flags.h"

namespace drover::cli {
namespace {

struct ExplainFlags {
  ViewFlags view;
  std::string name;
};

Result<> run_explain(const ExplainFlags& flags) {
  const Loop loop;
  const auto view = flags.view.open();
  if (!view) return Failure(view.error());
  const auto told = block_on(
      overview::explain(view->client.get(), view->transport.get(), view->reach, flags.name));
  if (!told) return printable_failure(told.error());
  const std::string text = flags.view.output == "json"
                               ? json_line(kube::encode(*told))
                               : overview::format_explanation(*told, screen_of_output());
  if (Result<> written = write_all(STDOUT_FILENO, text); !written || told->ok) return written;
  return printable_failure(
      {fmt::format("{} {} ({})", told->name, overview::verdict_of(*told), told->reason)});
}

}  // namespace

void add_explain_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<ExplainFlags>();
  CLI::App& command =
      add_command(app, chosen, "explain", "Say why something is not serving, and what to do",
                  "drover explain chat -n team-a", [flags] { return run_explain(*flags); });
  command
      .add_option("NAME", flags->name,
                  "[NAMESPACE::][KIND/]NAME of a Playground, served model, adapter, pool, gate, "
                  "evaluation, OpenModel, pod, node or NodeClaim")
      ->required()
      ->check([](const std::string& name) { return name.empty() ? "must not be empty" : ""; });
  flags->view.add_to(command);
}

}  // namespace drover::cli
