#include <unistd.h>

#include <future>

#include <CLI/CLI.hpp>

#include "base/files.h"
#include "capacity/offline/answer.h"
#include "capacity/planner/catalog.h"
#include "cli/commands.h"

namespace drover::cli {
namespace {

struct PlanFlags {
  std::vector<std::string> files;
  std::string catalog;
  std::string output = "text";
  bool fail_on_unplaced = false;
};

struct PlanWork {
  capacity::Manifests manifests;
  Result<capacity::Question> question;
  capacity::Plan plan;
};

Result<> run_plan(const PlanFlags& flags) {
  static PlanWork& work = *new PlanWork();  // Freeing it would only delay the exit.
  auto reading = std::async(std::launch::async, capacity::read_catalog, flags.catalog);
  Result<> read;
  for (const std::string& file : flags.files) {
    if (read) read = work.manifests.read(file, flags.catalog);
  }
  Result<capacity::Catalog> catalog = reading.get();
  if (!catalog) return Failure(catalog.error());
  if (!read) return read;
  if (work.manifests.is_blank()) return fail("-f {}: it is empty", flags.files.front());
  work.question = capacity::question_of(work.manifests, std::move(*catalog));
  if (!work.question) return Failure(work.question.error());

  work.plan = capacity::solve(work.question->problem);
  const capacity::Answer answer(*work.question, work.plan);
  const std::string text = flags.output == "json" ? answer.json() : answer.text();
  if (auto done = write_all(STDOUT_FILENO, text); !done) return done;
  if (flags.fail_on_unplaced && answer.unplaced() > 0)
    return fail("{} of the pods cannot be placed", answer.unplaced());
  return {};
}

}  // namespace

void add_plan_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<PlanFlags>();
  CLI::App& command = add_command(
      app, chosen, "plan", "Say which machines some manifests need and what they cost, offline",
      "drover plan -f examples/plan.yaml --catalog examples/catalog.json",
      [flags] { return run_plan(*flags); });
  command
      .add_option("-f,--filename", flags->files,
                  "Models, pods, NodePools and Nodes: YAML or JSON files, folders, or - for "
                  "standard input")
      ->required()
      ->type_name("FILE")
      ->default_str("");
  command
      .add_option("--catalog", flags->catalog,
                  "Instance types and prices, in the format of Karpenter's KWOK provider")
      ->required()
      ->type_name("FILE");
  command.add_option("-o,--output", flags->output, "The format")
      ->check(CLI::IsMember({"text", "json"}));
  command.add_flag("--fail-on-unplaced", flags->fail_on_unplaced,
                   "Exit with 1, after the plan, if a pod has no place");
}

}  // namespace drover::cli
