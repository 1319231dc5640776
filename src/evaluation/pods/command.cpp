// The driver's flags and the harness's arguments.

#include <fmt/ranges.h>

#include "base/text.h"
#include "evaluation/pods/parts.h"
#include "workload/json_edit.h"
#include "workload/render.h"

namespace drover::evaluation {
namespace {

bool wants_resume(const api::LMEvalJob& job) {
  return kube::value_of(job.metadata.annotations, api::eval_marks::resume) != "false";
}

boost::json::array literal_words(const std::vector<std::string>& words) {
  boost::json::array list;
  for (const std::string& each : words) list.emplace_back(workload::literal(each));
  return list;
}

std::string joined_args(const std::vector<api::EvalArg>& args) {
  std::string text;
  for (const auto& [name, value] : args)
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", name, value);
  return text;
}

// The harness keys its cache by the request alone, so this covers all else that shapes an answer.
// A model may come from a volume, a variable or a sidecar.
std::string cache_key_for(const pods::Recipe& recipe) {
  api::EvalSpec spec = recipe.job.spec;
  std::erase_if(spec.model_args, [](const api::EvalArg& arg) {
    return arg.name == "num_concurrent" || arg.name == "max_retries" || arg.name == "timeout";
  });
  spec.task_list = {};
  spec.limit.clear();
  spec.log_samples.reset();
  spec.suspend = false;
  spec.outputs = {};
  spec.pod.affinity.reset();
  spec.pod.container.resources.reset();
  const boost::json::array shaping{kube::encode(spec), recipe.settings.image,
                                   recipe.seen.model_identity};
  return fmt::format("{}-{}", recipe.job.metadata.uid, pods::digest_of(shaping, 16));
}

void add_repository_flags(std::vector<std::string>& words, const api::TaskList& tasks) {
  const api::TaskRepository* git = tasks.repository();
  if (git == nullptr) return;
  words.push_back("--custom-task-git-url=" + git->url);
  if (!git->branch.empty()) words.push_back("--custom-task-git-branch=" + git->branch);
  if (!git->commit.empty()) words.push_back("--custom-task-git-commit=" + git->commit);
  if (!git->path.empty()) words.push_back("--custom-task-git-path=" + git->path);
  for (const std::string& name : tasks.task_names) words.push_back("--task-name=" + name);
}

std::string joined_tasks(const api::TaskList& tasks) {
  std::vector<std::string> names;
  for (const std::string& name : tasks.task_names) {
    if (!std::ranges::contains(names, name)) names.push_back(name);
  }
  for (std::size_t i = 0; i < tasks.task_recipes.size(); ++i)
    names.push_back(fmt::format("tr_{}", i));
  return fmt::to_string(fmt::join(names, ","));
}

api::ChatTemplate chat_template_for(const pods::Recipe& recipe) {
  const api::EvalSpec& spec = recipe.job.spec;
  // The harness refuses to chat without one.
  const bool is_implied = spec.model == "local-chat-completions" &&
                          served_model(recipe.job, recipe.settings, recipe.seen.playgrounds);
  return spec.chat_template.value_or(api::ChatTemplate{.enabled = is_implied});
}

}  // namespace

bool wants_resume_claim(const api::LMEvalJob& job) {
  return wants_resume(job) && !job.spec.outputs.has_claim();
}

std::string pods::cache_dir_for(const Recipe& recipe) {
  if (!wants_resume(recipe.job)) return {};
  if (recipe.job.spec.outputs.has_claim()) return fmt::format("{}/.cache", output_dir);
  return std::string(recipe.seen.resume_claim.empty() ? "" : resume_dir);
}

std::optional<std::string> pods::batch_size_for(std::string_view asked, const Settings& settings) {
  const std::int64_t most = settings.max_batch_size;
  if (asked.empty()) return std::to_string(std::min(settings.default_batch_size, most));
  if (asked == "auto") return "auto";
  const bool is_automatic = asked.starts_with("auto:");
  if (is_automatic) asked.remove_prefix(5);
  if (asked.empty() || !std::ranges::all_of(asked, is_digit)) return std::nullopt;
  const std::int64_t number = parse_number<std::int64_t>(asked).value_or(most);
  if (is_automatic) return fmt::format("auto:{}", number == 0 ? most : number);
  return std::to_string(std::max<std::int64_t>(1, std::min(number, most)));
}

boost::json::array pods::driver_command(const Recipe& recipe) {
  const api::LMEvalJob& job = recipe.job;
  std::vector<std::string> words{std::string(workload::drover_program),
                                 "driver",
                                 fmt::format("--output-path={}", output_dir),
                                 fmt::format("--run={}-{}", job.metadata.uid, spec_hash(job)),
                                 fmt::format("--tasks-path={}", tasks_dir),
                                 "--termination-log=/dev/termination-log"};
  if (const std::string cache = cache_dir_for(recipe); !cache.empty()) {
    words.push_back("--cache-path=" + cache);
    words.push_back("--cache-key=" + cache_key_for(recipe));
  }
  if (!job.dataset_names().empty()) words.push_back(fmt::format("--datasets={}", datasets_dir));
  if (job.spec.offline && job.spec.offline->storage.s3) words.emplace_back("--download-assets-s3");
  if (job.spec.outputs.oci) words.emplace_back("--upload-to-oci");
  // The other back ends compute nothing, and their image may have no torch.
  if (recipe.settings.detect_device && job.spec.model == "hf")
    words.emplace_back("--detect-device");
  if (recipe.online()) words.emplace_back("--allow-online");
  if (recipe.runs_code()) words.emplace_back("--allow-code");
  add_repository_flags(words, job.spec.task_list);
  words.append_range(recipe_flags(job.spec.task_list));
  words.emplace_back("--");
  return literal_words(words);
}

boost::json::array pods::harness_args(const Recipe& recipe) {
  const api::EvalSpec& spec = recipe.job.spec;
  std::vector<std::string> words{"python", "-m", "lm_eval"};
  const auto add = [&](std::string_view flag, std::string_view value) {
    if (value.empty()) return;
    words.emplace_back(flag);
    words.emplace_back(value);
  };
  add("--output_path", output_dir);
  add("--model", spec.model);
  add("--model_args", joined_args(model_args_for(recipe)));
  add("--tasks", joined_tasks(spec.task_list));
  add("--include_path", tasks_dir);
  if (spec.num_few_shot) add("--num_fewshot", std::to_string(*spec.num_few_shot));
  add("--limit", spec.limit);
  add("--gen_kwargs", joined_args(spec.gen_args));
  if (spec.log_samples.value_or(false)) words.emplace_back("--log_samples");
  add("--batch_size", batch_size_for(spec.batch_size, recipe.settings).value_or("1"));
  // Free text stays in its flag's word, where it cannot pass for another flag.
  if (!spec.system_instruction.empty())
    words.push_back("--system_instruction=" + spec.system_instruction);
  if (const api::ChatTemplate chat = chat_template_for(recipe); chat.enabled)
    words.push_back("--apply_chat_template" + (chat.name.empty() ? "" : '=' + chat.name));
  if (recipe.runs_code()) words.emplace_back("--confirm_run_unsafe_code");
  return literal_words(words);
}

}  // namespace drover::evaluation
