#include "serve/serve.h"

#include <cstdio>

#include <boost/json/serialize.hpp>

#include "base/async.h"
#include "base/plain_text.h"
#include "base/yaml.h"
#include "cli/cluster_flags.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace drover::cli {
namespace {

struct ServeFlags {
  serve::Request request;
  ClusterFlags cluster;
  std::string gateway;
  std::string output = "text";
};

void print_served(const serve::Served& served, bool dry_run, bool as_json) {
  const auto& [model, playground, revision] = served.manifests;
  if (dry_run && as_json) {
    const boost::json::object list{
        {"apiVersion", "v1"}, {"kind", "List"}, {"items", boost::json::array{model, playground}}};
    fmt::print("{}\n", boost::json::serialize(list));
  } else if (dry_run) {
    fmt::print("{}---\n{}", yaml::format(model), yaml::format(playground));
  } else if (as_json) {
    const boost::json::object report{{"url", served.url},          {"model", served.model},
                                     {"name", served.naming.name}, {"namespace", served.naming.ns},
                                     {"engine", served.engine},    {"replicas", served.replicas}};
    fmt::print("{}\n", boost::json::serialize(report));
  } else {
    fmt::print("Model       {}\nOpenAI URL  {}\n", served.model, served.url);
  }
}

// Some of it comes from pods and servers, which must not steer the terminal.
void print_progress(std::string_view line) { fmt::print(stderr, "{}\n", printable(line)); }

Result<> run_serve(const ServeFlags& flags) {
  serve::Request request = flags.request;
  request.say = print_progress;
  if (!flags.gateway.empty()) {
    if (const auto url = net::Url::parse(flags.gateway); !url)
      return wrap(url.error(), "--gateway");
  }
  auto cluster = flags.cluster.find();
  const bool was_named = !flags.cluster.dir.empty() || !flags.cluster.sources.kubeconfig.empty();
  if (!cluster && (!request.dry_run || was_named)) return Failure(cluster.error());
  if (cluster) {
    if (!flags.gateway.empty()) cluster->gateway = flags.gateway;
    print_progress("Using the cluster at " + cluster->config.server.address.text());
    request.cluster = std::move(*cluster);
  }
  const Loop loop;
  return block_on(serve::serve_model(std::move(request))).transform([&](const auto& served) {
    print_served(served, flags.request.dry_run, flags.output == "json");
  });
}

void add_amount(CLI::App& command, const std::string& name, std::optional<Quantity>& amount,
                const std::string& help) {
  const auto take = [&amount, name](const std::string& text) {
    amount = Quantity::parse(text).value_or(Quantity());
    if (amount <= Quantity())
      throw CLI::ValidationError(name, "must be an amount, such as 2 or 8Gi");
  };
  command.add_option_function<std::string>(name, take, help)->type_name("AMOUNT");
}

void add_wishes(CLI::App& command, serve::Wishes& wishes) {
  command.add_option("--engine", wishes.engine,
                     "vllm, sglang, llamacpp, tgi, ollama, tensorrt-llm, or a BackendRuntime");
  command.add_option("--replicas", wishes.replicas, "By default 1, or as many as there are")
      ->check(CLI::Range(0, 10'000));
  command.add_option("--gpus", wishes.gpus, "For each replica (default: as many as it needs)")
      ->check(CLI::Range(0, 64));
  add_amount(command, "--cpu", wishes.cpu, "For each replica");
  add_amount(command, "--memory", wishes.memory, "For each replica");
  command.add_flag("--lora", wishes.lora, "Let ModelAdapters load on it");
  command.add_flag("--sleep", wishes.sleeps, "Sleep when idle, and wake for a request");
}

}  // namespace

void add_serve_command(CLI::App& app, Action& chosen) {
  const auto flags = std::make_shared<ServeFlags>();
  serve::Request& request = flags->request;
  CLI::App& command =
      add_command(app, chosen, "serve", "Serve a model on a cluster, and print its URL",
                  "drover serve Qwen/Qwen3-0.6B-GGUF:Q8_0", [flags] { return run_serve(*flags); });
  command
      .add_option("MODEL", request.model,
                  "ORG/REPO[@REVISION][:QUANTISATION or /FILE.gguf], a file or folder, or a URI")
      ->required();
  command.add_option("--name", request.name, "Of the OpenModel and the Playground");
  command.add_option("--served-name", request.served_name,
                     "What clients send as `model` (default: --name, or else MODEL's name)");
  command.add_option("-n,--namespace", request.ns, "By default the kubeconfig's");
  add_wishes(command, request.wishes);
  command
      .add_option("--arg", request.extras.args, "For the engine, as --arg=WORD; may be repeated")
      ->allow_extra_args(false)
      ->default_str("");
  command.add_option("--token-secret", request.extras.token_secret,
                     "NAME[/KEY] of the Secret with the hub's token or a bucket's keys");
  command.add_flag("--replace", request.replace, "Overwrite someone else's objects of that name");
  command.add_flag("--dry-run", request.dry_run, "Print the objects, and write nothing");
  add_duration(command, "--timeout", request.timeout, "When to stop waiting");
  flags->cluster.add_to(command);
  command.add_option("--gateway", flags->gateway, "Its URL; a one-machine cluster's is known");
  add_output(command, flags->output);
}

}  // namespace drover::cli
