#include <cstdlib>

#include "agents/driver/drive.h"
#include "base/async.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace drover::cli {
namespace {

Result<> run_driver(driver::Options options, const std::vector<std::string>& rest) {
  if (!rest.empty() && rest.front() != "--") {
    return fail("{:?} is not a flag of ours; lm_eval's command goes after --", rest.front());
  }
  if (rest.size() < 2) return fail("give lm_eval's command after --");
  options.command.assign(rest.begin() + 1, rest.end());
  const Loop loop;
  const int code = block_on(driver::drive(std::move(options)));
  // The driver has said why, and the code tells a signal from a failure.
  if (code != 0) std::_Exit(code);
  return {};
}

}  // namespace

void add_driver_command(CLI::App& app, Action& chosen) {
  const auto options = std::make_shared<driver::Options>();
  const auto parser = std::make_shared<const CLI::App*>();
  CLI::App& command = add_command(
      app, chosen, "driver", "Run lm-evaluation-harness in an evaluation's pod",
      "drover driver --output-path=out --allow-online -- lm_eval --model local-completions \\\n"
      "    --model_args "
      "model=m,base_url=http://127.0.0.1:8000/v1/completions,tokenizer_backend=none"
      " --tasks gsm8k",
      [options, parser] { return run_driver(*options, (*parser)->remaining()); });
  command.add_option("--output-path", options->output_path, "For results and logs")->required();
  command.add_option("--run", options->run, "This run's folder in the output path");
  command.add_option("--cache-path", options->cache_path, "Where answers are kept, to resume from");
  command.add_option("--cache-key", options->cache_key, "Their folder there: one for each model");
  command.add_option("--tasks-path", options->tasks_path, "The folder of task files");
  command.add_option("--datasets", options->datasets, "A folder of JSONL or CSV files, as tasks");
  command.add_option("--termination-log", options->termination_log, "Gets the outcome, as JSON");
  command.add_flag("--allow-online", options->allow_online, "Let lm_eval use the network");
  command.add_flag("--allow-code", options->allow_code, "Let tasks and models bring code");
  command.add_flag("--detect-device", options->detect_device, "Add --device cuda or cpu");
  command.add_flag("--download-assets-s3", options->download_assets, "Fill HF_HOME from S3 first");
  command.add_flag("--upload-to-oci", options->upload_results, "Push the results to a registry");
  command.add_option("--custom-task-git-url", options->git.url, "A repository of task files");
  command.add_option("--custom-task-git-branch", options->git.branch, "Its branch or tag");
  command.add_option("--custom-task-git-commit", options->git.commit, "Its commit");
  command.add_option("--custom-task-git-path", options->git.path, "The tasks' folder in it");
  add_repeated(command, "--task-name", options->task_names, "Ignored: --tasks names them");
  add_repeated(command, "--task-recipe", options->recipes, "Unitxt's; they become tr_0, tr_1");
  add_repeated(command, "--custom-artifact", options->artifacts, "Unitxt's: TYPE|NAME|VALUE");
  add_duration(command, "--connect-timeout", options->patience.first_contact,
               "How long to try a model's server that has never answered")
      ->envname("DROVER_CONNECT_TIMEOUT");
  add_duration(command, "--outage-timeout", options->patience.outage,
               "How long to wait for a model that is starting or down")
      ->envname("DROVER_OUTAGE_TIMEOUT");
  add_duration(command, "--cache-timeout", options->cache_wait,
               "How long to wait for another pod to let go of the cache");
  command.usage("drover driver [OPTIONS] -- lm_eval [ARGS...]");
  *parser = command.prefix_command();
}

}  // namespace drover::cli
