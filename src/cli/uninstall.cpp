#include "uninstall/uninstall.h"

#include <unistd.h>

#include "base/async.h"
#include "base/files.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"

namespace drover::cli {
namespace {

struct UninstallFlags {
  uninstall::Options options;
  ClusterFlags cluster;
  std::string output = "text";
};

Task<Result<>> clear_cluster(const UninstallFlags& flags) {
  const auto client = flags.cluster.find().and_then([](const serve::Cluster& found) {
    return kube::Client::create(found.config, {.field_manager = "drover-uninstall"});
  });
  if (!client) co_return Failure(client.error());
  const auto report = co_await uninstall::uninstall(**client, flags.options);
  if (!report) co_return Failure(report.error());
  const auto as_chosen = flags.output == "json" ? uninstall::as_json : uninstall::as_text;
  if (auto written = write_all(STDOUT_FILENO, as_chosen(*report)); !written) co_return written;
  const auto failed =
      std::ranges::count_if(report->changes, [](const auto& each) { return !each.error.empty(); });
  if (failed > 0) co_return fail("{} of the changes failed; it is safe to run this again", failed);
  co_return {};
}

}  // namespace

void add_uninstall_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<UninstallFlags>();
  CLI::App& command =
      add_command(app, chosen, "uninstall",
                  "Clear Drover's finalizers and gates from a cluster that it has left",
                  "drover uninstall --dry-run", [flags] {
                    const Loop loop;
                    return block_on(clear_cluster(*flags));
                  });
  command.add_flag("--dry-run", flags->options.dry_run, "Only say what would change");
  command.add_flag("--release-machines", flags->options.release_machines,
                   "Delete the NodeClaims that Drover bought, which evicts their pods");
  command.add_flag("--force", flags->options.force, "Go on even while Drover runs");
  add_output(command, flags->output);
  flags->cluster.add_to(command);
}

}  // namespace drover::cli
