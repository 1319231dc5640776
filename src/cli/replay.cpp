#include "replay/replay.h"

#include <CLI/CLI.hpp>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace drover::cli {
namespace {

struct ReplayFlags {
  replay::Options options{.urls = {"http://127.0.0.1:8080"}};
  std::string api = "chat";
  std::string output = "text";
  std::string key_file;
  std::string authority_file;
  std::vector<std::string> headers;
};

// Unlike CLI::Range, this refuses "nan".
template <class T>
CLI::Validator replay_range(T least, T most) {
  const auto check = [least, most](const std::string& text) {
    const std::optional<T> value = parse_number<T>(text);
    if (value && *value >= least && *value <= most) return std::string();
    return fmt::format("{:?} is not a number from {} to {}", text, least, most);
  };
  return {check, ""};
}

void add_trace_flags(CLI::App& command, replay::Options& options) {
  const CLI::Validator count = replay_range(1UZ, 1'000'000'000'000UZ);
  command.option_defaults()->group("Trace");
  command.add_option("--limit", options.limit, "Play only the first so many requests")
      ->check(count)
      ->default_str("");
  CLI::Option* speed = command.add_option("--speed", options.speed, "2 plays it in half the time")
                           ->check(replay_range(0.001, 1e9));
  command
      .add_option("--prompt-rate", options.prompt_rate,
                  "Choose the speed that offers this many prompt tokens a second")
      ->check(replay_range(0.001, 1e12))
      ->excludes(speed);
  command.add_option("--prompt-scale", options.prompt_scale, "Multiplies the length of prompts")
      ->check(replay_range(0.001, 16.0));
  command.add_option("--output-scale", options.output_scale, "Multiplies the length of answers")
      ->check(replay_range(0.001, 16.0));
  command.add_option("--max-output-tokens", options.max_output_tokens, "Caps each answer")
      ->check(count)
      ->default_str("");
  command.add_option("--block-tokens", options.block_tokens, "What one of the hash_ids stands for")
      ->check(replay_range(1UZ, replay::max_request_tokens));
}

void add_target_flags(CLI::App& command, ReplayFlags& flags) {
  replay::Options& options = flags.options;
  command.option_defaults()->group("Server");
  command.add_option("--url", options.urls, "The base URL. Several are taken in turn")
      ->delimiter(',')
      ->default_str(options.urls.front())
      ->allow_extra_args(false);
  command.add_option("--model", options.play.model, "By default the first in /v1/models");
  command.add_option("--api", flags.api, "The route to send to")
      ->check(CLI::IsMember({"chat", "completions"}));
  command.add_option("--api-key-file", flags.key_file, "By default the key is $OPENAI_API_KEY")
      ->type_name("FILE");
  command.add_option("--ca-file", flags.authority_file, "Authorities to trust for https, in PEM")
      ->type_name("FILE");
  command.add_option("-H,--header", flags.headers, "'Name: value' for every request; repeatable")
      ->allow_extra_args(false)
      ->default_str("");
  command.add_flag("--ignore-eos", options.play.ignore_eos,
                   "Ask vLLM, SGLang or llama.cpp not to end answers early");
  command.add_option("--max-open", options.play.max_open, "Requests beyond this many wait")
      ->check(replay_range(1UZ, 1'000'000UZ));
  add_duration(command, "--timeout", options.target.timeout, "For each request, to its last token");
}

void add_report_flags(CLI::App& command, ReplayFlags& flags) {
  command.option_defaults()->group("Report");
  command
      .add_option("--pooled-cache-tokens", flags.options.pooled_tokens,
                  "Compare the hits with one LRU cache of this size; by default it has no limit")
      ->check(replay_range(1UZ, 1'000'000'000'000UZ));
  command.add_option("--plot", flags.options.plot, "Draw the times to first token")
      ->type_name("FILE.svg")
      ->default_str("");
  command.add_option("-o,--output", flags.output, "The format")
      ->check(CLI::IsMember({"text", "json"}));
}

Result<std::string> replay_key(const std::string& file) {
  if (file.empty()) return std::string(trim(environment_variable("OPENAI_API_KEY").value_or("")));
  const Result<std::string> text = read_file(file, 8192);
  if (!text) return text;
  const std::vector<std::string_view> lines = split(without_bom(*text), '\n');
  if (lines.size() != 1) return fail("{} must hold one line", file);
  return std::string(lines.front());
}

Result<> run_replay(const ReplayFlags& flags) {
  replay::Options options = flags.options;
  options.play.chat = flags.api == "chat";
  options.json = flags.output == "json";
  if (options.urls.empty()) return fail("--url is empty");
  if (options.target.timeout <= 0s) return fail("--timeout must be more than 0");
  auto key = replay_key(flags.key_file);
  if (!key) return Failure(key.error());
  options.target.api_key = std::move(*key);
  if (!flags.authority_file.empty()) {
    auto pem = read_file(flags.authority_file);
    if (!pem) return Failure(pem.error());
    options.target.authority_pem = std::move(*pem);
  }
  for (const std::string& header : flags.headers) {
    const auto parts = cut(header, ":");
    if (!parts || trim(parts->first).empty()) return fail("--header must be 'Name: value'");
    options.target.headers.emplace_back(trim(parts->first), trim(parts->second));
  }
  return replay::run(options);
}

}  // namespace

void add_replay_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<ReplayFlags>();
  CLI::App& command = add_command(
      app, chosen, "replay", "Play a trace against an OpenAI server, and report its latency",
      "drover replay trace.jsonl --url http://127.0.0.1:8000 --limit 500 --speed 4 --plot ttft.svg",
      [flags] { return run_replay(*flags); });
  command.add_option("trace", flags->options.trace, "JSON lines in Mooncake's format")
      ->required()
      ->type_name("FILE")
      ->default_str("");
  add_trace_flags(command, flags->options);
  add_target_flags(command, *flags);
  add_report_flags(command, *flags);
}

}  // namespace drover::cli
