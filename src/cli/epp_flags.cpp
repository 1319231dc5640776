#include "cli/epp_flags.h"

#include <array>
#include <cstdlib>

#include <CLI/ExtraValidators.hpp>

#include "cli/commands.h"
#include "cli/fixed_pool.h"
#include "cli/flags.h"

namespace drover::cli {
namespace {

using Meaning = engine::Gauge::Meaning;
constexpr std::array<std::pair<const char*, Meaning>, 5> gauge_flags{{
    {"--total-queued-requests-metric", Meaning::waiting},
    {"--total-running-requests-metric", Meaning::running},
    {"--kv-cache-usage-percentage-metric", Meaning::cache_use},
    {"--lora-info-metric", Meaning::adapters},
    {"--cache-info-metric", Meaning::cache_shape},
}};

void add_pool_flags(CLI::App& command, EppFlags& flags) {
  discovery::ClusterFeed::Options& feed = flags.cluster.feed;
  CLI::Option* name = command.add_option("--pool-name", feed.scope.name, "The InferencePool");
  command.add_option("--pool-namespace", feed.scope.ns, "By default $NAMESPACE, or else default");
  command.add_option("--pool-group", feed.scope.group = "inference.networking.k8s.io",
                     "The API group of the pool");
  CLI::Option* ports = command.add_option("--endpoint-target-ports", feed.ports, "Their ports")
                           ->delimiter(',')
                           ->check(CLI::Range(1, 65535))
                           ->default_str("");
  CLI::Option* selector =
      command.add_option("--endpoint-selector", flags.selector, "Pods, in place of a pool")
          ->excludes(name)
          ->needs(ports);
  add_endpoints(command, flags.endpoints)->excludes(selector);
  command.add_flag("--ha-enable-leader-election", flags.elect_leader, "Only one replica is ready");
  command.add_option("--lease-namespace", flags.lease_namespace,
                     "Where this replica reports demand and drains; by default the pool's");
}

void add_port_flags(CLI::App& command, EppFlags& flags) {
  command.add_option("--host", flags.host, "The ports' address; empty for every one");
  command.add_option("--grpc-port", flags.grpc_port, "ext_proc");
  command.add_option("--grpc-health-port", flags.health_port, "gRPC health, in plaintext");
  command.add_flag("--health-checking", flags.picker.options.health_checking,
                   "Serve gRPC health on the ext_proc port too");
  command.add_option("--metrics-port", flags.metrics_port, "/metrics, /healthz and /readyz");
  command.add_flag("--metrics-endpoint-auth", flags.metrics_auth,
                   "Let Kubernetes say who may read /metrics; on by default in a pod");
  CLI::Option* folder = command
                            .add_option("--metrics-cert-dir", flags.metrics_certificates,
                                        "Serve them over TLS, with its tls.crt and tls.key")
                            ->type_name("FOLDER");
  command
      .add_option("--metrics-client-ca-file", flags.metrics_client_authority,
                  "Ask for a client certificate that this signed")
      ->needs(folder)
      ->type_name("FILE");
}

void add_scraping_flags(CLI::App& command, EppFlags& flags) {
  std::vector options{
      add_duration(command, "--refresh-metrics-interval", flags.refresh_interval,
                   "While an endpoint is busy; 50ms with a config's scorers"),
      command
          .add_option("--model-server-metrics-scheme", flags.scrape_scheme,
                      "How engines' metrics are read")
          ->check(CLI::IsMember({"http", "https"})),
      command.add_option("--model-server-metrics-path", flags.scrape_path, "By default /metrics"),
      command.add_option("--model-server-metrics-port", flags.scrape_port,
                         "0 for the port that serves"),
      command.add_flag("--model-server-metrics-https-insecure-skip-verify",
                       flags.scrape_skip_verification, "Accept any certificate there")};
  for (const auto& [flag, meaning] : gauge_flags) {
    options.push_back(command.add_option(flag, flags.gauge_specs[flag],
                                         "The series to read, in place of the engine's usual one"));
  }
  for (CLI::Option* option : options) option->group("ENGINES' METRICS");
}

void add_log_flags(CLI::App& command, EppFlags& flags) {
  command.add_option("-v,--v", flags.verbosity, "4 or more means debug")->group("LOGS");
  command.add_option("--zap-log-level", flags.zap_level, "debug, info, error or a number")
      ->group("LOGS");
  command.add_option("--zap-encoder", flags.zap_encoder, "As --log-format, with console for text")
      ->check(CLI::IsMember({"json", "console"}))
      ->group("LOGS");
}

// So that existing manifests start.
void add_ignored_flags(CLI::App& command) {
  constexpr const char* group = "ACCEPTED, WITH NO EFFECT";
  for (const char* flag : {"--tracing", "--enable-pprof", "--zap-devel", "--enable-cert-reload",
                           "--allow-experimental-plugins"}) {
    command.add_flag(flag)->description("Has no effect")->group(group);
  }
  for (const char* flag : {"--refresh-prometheus-metrics-interval", "--metrics-staleness-threshold",
                           "--zap-stacktrace-level", "--zap-time-encoding"}) {
    command.add_option(flag)->description("Has no effect")->group(group);
  }
}

void settle_logs(EppFlags& flags) {
  RouterFlags& router = flags.router;
  if (flags.command->count("--log-level") == 0) {
    const int level = parse_number<int>(flags.zap_level).value_or(flags.verbosity);
    if (level >= 4 || flags.zap_level == "debug") router.log_level = "debug";
    if (flags.zap_level == "error" || flags.zap_level == "panic") router.log_level = "error";
  }
  if (flags.command->count("--log-format") == 0 && !flags.zap_encoder.empty())
    router.log_format = flags.zap_encoder == "json" ? "json" : "text";
}

}  // namespace

void EppFlags::add_to(CLI::App& to) {
  command = &to;
  add_pool_flags(to, *this);
  add_port_flags(to, *this);
  router.add_to(to);
  picker.add_to(to, router);
  cluster.add_to(to);
  add_duration(to, "--hold-timeout", picker.options.hold_timeout,
               "How long a request waits for the pool to have an endpoint")
      ->group("LIMITS");
  add_duration(to, "--drain-timeout", drain_window,
               "How long it goes on serving after SIGTERM; outside a pod, by default not at all")
      ->group("LIMITS");
  add_scraping_flags(to, *this);
  add_log_flags(to, *this);
  add_ignored_flags(to);
  // As in Go, the last of a repeated flag counts.
  for (CLI::Option* option : to.get_options()) {
    if (option->get_items_expected_max() == 1) option->take_last();
  }
}

Result<> EppFlags::settle() {
  settle_logs(*this);
  if (kube::in_pod() || command->count("--drain-timeout") > 0) router.drain_delay = drain_window;

  discovery::ClusterFeed::Options& feed = cluster.feed;
  if (feed.scope.ns.empty()) {
    const char* from_pod = std::getenv("NAMESPACE");  // NOLINT(concurrency-mt-unsafe)
    feed.scope.ns = from_pod != nullptr && *from_pod != '\0' ? from_pod : "default";
  }
  if (lease_namespace.empty()) lease_namespace = feed.scope.ns;
  if (auto known = discovery::PoolScope::check_group(feed.scope.group); !known)
    return wrap(known.error(), "--pool-group");
  if (!selector.empty()) {
    auto parsed = kube::LabelSelector::parse(selector);
    if (!parsed) return wrap(parsed.error(), "--endpoint-selector");
    if (feed.ports.size() > 8) return fail("--endpoint-target-ports takes at most 8 ports");
    feed.selector = std::move(*parsed);
  }
  return {};
}

Result<> EppFlags::adjust(engine::Scraping& scraping) const {
  if (command->count("--refresh-metrics-interval") > 0) scraping.interval = refresh_interval;
  if (!scrape_path.empty()) scraping.path = scrape_path;
  if (scrape_port != 0) scraping.port = scrape_port;
  if (scrape_scheme == "https") {
    if (auto set = scraping.use_tls({.skip_verification = scrape_skip_verification}); !set)
      return set;
  }
  for (const auto& [flag, meaning] : gauge_flags) {
    if (command->count(flag) == 0) continue;
    if (const auto set = scraping.set_gauge(meaning, gauge_specs.at(flag)); !set)
      return wrap(set.error(), flag);
  }
  return {};
}

void adapt_picker_arguments(const CLI::App& app, std::vector<std::string>& words) {
  if (words.empty()) return;
  const CLI::App& epp = *app.get_subcommand("epp");
  const auto long_form = [&](const std::string& word) {
    std::string spelled = word.starts_with("--") ? word : "-" + word;
    const bool known = word.starts_with('-') && spelled != "--help" &&
                       epp.get_option_no_throw(spelled.substr(0, spelled.find('='))) != nullptr;
    return known ? std::optional(std::move(spelled)) : std::nullopt;
  };
  if (long_form(words.front())) words.insert(words.begin(), "epp");
  if (words.front() != "epp") return;
  for (const std::string& word : std::exchange(words, {})) {
    const auto flag = long_form(word);
    words.push_back(flag.value_or(word));
    // CLI11 would take the next word for the value of `--flag=`.
    if (flag && flag->find('=') == flag->size() - 1) {
      words.back().pop_back();
      words.emplace_back();
    }
  }
}

}  // namespace drover::cli
