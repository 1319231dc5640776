#include "eval/eval.h"

#include "base/loop.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace drover::cli {
namespace {

using EvalVerb = eval::Request::Verb;

struct EvalFlags {
  eval::Request request;
  ClusterFlags cluster;
  std::string output = "text";
};

// " --flag value", fit to paste into a shell. Empty if there is no value.
std::string repeated_flag(std::string_view flag, std::string_view value) {
  if (value.empty()) return "";
  if (value.find_first_of(" \t'\"$`\\!&|;<>()*?[]{}#~") == std::string_view::npos)
    return fmt::format(" {} {}", flag, value);
  std::string escaped;
  for (const char c : value) escaped += c == '\'' ? R"('\'')" : std::string(1, c);
  return fmt::format(" {} '{}'", flag, escaped);
}

Result<> run_eval(const EvalFlags& flags) {
  eval::Request request = flags.request;
  if (request.verb == EvalVerb::run && request.wishes.model.empty())
    return fail("give a model, or one of show, list, cancel and compare: see `drover eval --help`");
  if (request.verb != EvalVerb::run && (request.dry_run || !request.wishes.model.empty()))
    return fail(
        "a MODEL and --dry-run are for a new job; give a model of that name as NAMESPACE::NAME");
  const auto& [sources, dir] = flags.cluster;
  request.as_json = flags.output == "json";
  request.cluster_words = repeated_flag("-n", request.ns) + repeated_flag("--dir", dir) +
                          repeated_flag("--kubeconfig", sources.kubeconfig.native()) +
                          repeated_flag("--context", sources.context);
  const auto cluster = flags.cluster.find();
  const bool was_named = !dir.empty() || !sources.kubeconfig.empty();
  if (!cluster && (!request.dry_run || was_named)) return Failure(cluster.error());
  if (cluster) request.cluster = cluster->config;
  const Loop loop;
  return eval::carry_out(std::move(request));
}

void add_eval_tasks(CLI::App& command, eval::Wishes& wishes) {
  dataset::Options& data = wishes.data_options;
  CLI::Option* files = add_repeated(command, "--data", wishes.data_files,
                                    "Your prompts and answers, as CSV or JSONL; may be repeated");
  const std::array added{
      files->type_name("FILE"),
      add_repeated(command, "--tasks", wishes.tasks, "Of lm-evaluation-harness, as gsm8k,ifeval")
          ->delimiter(','),
      command
          .add_option("--prompt-column", data.prompt, "Its name; its number if there is no header")
          ->needs(files),
      command.add_option("--answer-column", data.answer, "The same")->needs(files),
      command.add_option("--match", data.match, "exact, contains, or number (the reply's last)")
          ->needs(files),
      command
          .add_flag("--first-line,!--whole-reply", data.first_line, "How much of a reply counts")
          ->needs(files),
      command.add_option("--limit", wishes.limit, "Prompts of each task; below 1, a fraction"),
      command.add_option("--few-shot", wishes.few_shot, "Solved examples before each prompt")
          ->check(CLI::Range(0, 1000)),
      command.add_option("--system", wishes.system_instruction,
                         "An instruction before each prompt")};
  for (CLI::Option* option : added) option->group("TASKS");
}

void add_eval_model(CLI::App& command, eval::Wishes& wishes) {
  const std::array added{
      command.add_flag("--chat,!--completions", wishes.chat, "Which API; by default completions"),
      command.add_option("--url", wishes.url,
                         "Another OpenAI server, as the cluster's pods reach it"),
      command.add_option("--key-secret", wishes.key_secret,
                         "NAME[/KEY] of the Secret with its API key, or the gateway's"),
      command
          .add_option("--max-tokens", wishes.max_tokens, "For each reply; by default the task's")
          ->check(CLI::Range(1, 1'000'000)),
      command.add_option("--concurrency", wishes.concurrency, "Requests at once; by default 8")
          ->check(CLI::Range(1, 4096)),
      command.add_option("--tokenizer", wishes.tokenizer, "A repository on Hugging Face"),
      add_repeated(command, "--model-arg", wishes.model_args,
                   "NAME=VALUE for the harness's back end"),
      add_repeated(command, "--gen-arg", wishes.gen_args, "NAME=VALUE for generation")};
  for (CLI::Option* option : added) option->group("MODEL");
}

void add_eval_job(CLI::App& command, eval::Request& request) {
  eval::Wishes& wishes = request.wishes;
  const std::array added{
      command.add_option("--name", wishes.name, "By default the model's, and five random letters"),
      command.add_option("--queue", wishes.queue, "A LocalQueue of Kueue to wait in"),
      command.add_option("--priority-class", wishes.priority_class, "A WorkloadPriorityClass"),
      command.add_option("--cpu", wishes.cpu, "What its pod requests; with --queue, 1 by default"),
      command.add_option("--memory", wishes.memory, "The same, by default nothing"),
      command.add_flag("--online,!--no-online", wishes.online,
                       "Whether it may download; by default only for --tasks and --tokenizer"),
      command.add_flag("--allow-code", wishes.allow_code, "Let tasks run code, as HumanEval does"),
      command.add_option("--offline", wishes.offline_claim, "A claim with what it would download")
          ->type_name("CLAIM"),
      command
          .add_option("--save-to", wishes.output_claim, "A claim that gets every prompt and reply")
          ->type_name("CLAIM"),
      add_duration(command, "--timeout", wishes.timeout, "When the job fails; 0 for never"),
      command.add_flag("--dry-run", request.dry_run, "Print the objects, and write nothing")};
  for (CLI::Option* option : added) option->group("JOB");
}

void add_eval_verb(CLI::App& command, eval::Request& request, EvalVerb verb,
                   const std::string& name, int jobs, const std::string& summary) {
  CLI::App& added = *command.add_subcommand(name, summary);
  added.fallthrough();
  constexpr std::array examples{"", " qwen-x7k2p", " qwen-x7k2p qwen-m4c9d"};
  added.footer(fmt::format(
      "It takes -n, -o, --dir, --kubeconfig and --context.\n\nExample:\n  drover eval {}{}", name,
      examples.at(jobs)));
  added.preparse_callback([&request, verb](std::size_t) { request.verb = verb; });
  if (jobs == 0) return;
  added.add_option("JOB", request.jobs, "An LMEvalJob's name")
      ->expected(jobs)
      ->required()
      ->default_str("");
}

}  // namespace

void add_eval_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<EvalFlags>();
  eval::Request& request = flags->request;
  CLI::App& command = add_command(
      app, chosen, "eval", "Evaluate a model on a cluster, and print its scores",
      "drover eval qwen --chat --data questions.csv", [flags] { return run_eval(*flags); });
  command.require_subcommand(0, 1);
  command.add_option("MODEL", request.wishes.model, "What clients send as `model`");
  command.add_option("-n,--namespace", request.ns, "By default the kubeconfig's");
  flags->cluster.add_to(command);
  command.add_flag("--detach", request.detach, "Do not wait for the job");
  add_output(command, flags->output);
  add_eval_tasks(command, request.wishes);
  add_eval_model(command, request.wishes);
  add_eval_job(command, request);
  add_eval_verb(command, request, EvalVerb::show, "show", 1, "Follow a job, and print its scores");
  add_eval_verb(command, request, EvalVerb::list, "list", 0, "List the namespace's jobs");
  add_eval_verb(command, request, EvalVerb::cancel, "cancel", 1, "Stop a job");
  add_eval_verb(command, request, EvalVerb::compare, "compare", 2,
                "Say how the second job's scores differ from the first's");
}

}  // namespace drover::cli
