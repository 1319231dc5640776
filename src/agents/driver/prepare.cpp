#include "agents/driver/prepare.h"

#include "agents/driver/assets.h"
#include "agents/driver/dataset.h"
#include "agents/driver/folders.h"
#include "agents/driver/git_tasks.h"
#include "agents/driver/trust.h"
#include "agents/driver/unitxt.h"
#include "base/text.h"

namespace drover::driver {
namespace {

Result<> write_local_inputs(const Options& options, const Environment& environment) {
  const std::string catalogs = variable(environment, {"UNITXT_CATALOGS"});
  for (const std::string& artifact : options.artifacts) {
    if (catalogs.empty()) return fail("artifacts need a folder in UNITXT_CATALOGS");
    auto written = write_artifact(artifact, catalogs.substr(0, catalogs.find(':')));
    if (!written) return written;
  }
  auto written = write_recipes(options.recipes, options.tasks_path);
  if (!written || options.datasets.empty()) return written;
  return make_folder(options.tasks_path)
      .and_then([&] { return write_dataset_tasks(options.datasets, options.tasks_path); })
      .transform([](const auto&) {});
}

}  // namespace

Task<Result<>> prepare_inputs(const Options& options, const Environment& environment,
                              std::filesystem::path scratch, Reporter& reporter) {
  const bool from_git = !options.git.url.empty();
  if (options.tasks_path.empty() &&
      (from_git || !options.recipes.empty() || !options.datasets.empty())) {
    co_return fail("recipes, datasets and tasks from git need --tasks-path");
  }
  if (from_git && !(options.allow_online && options.allow_code)) {
    co_return fail("tasks from git can hold Python, and need allowOnline and allowCodeExecution");
  }
  Result<> done;
  if (from_git) {
    reporter.notice("Preparing", "getting the tasks from git");
    done = co_await fetch_git_tasks(options.git, scratch / "git", options.tasks_path, environment);
  }
  if (done) done = write_local_inputs(options, environment);
  if (done && options.download_assets) done = co_await download_assets(environment, reporter);
  co_return done;
}

}  // namespace drover::driver
