#include "cli/router.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include <CLI/ExtraValidators.hpp>
#include <fmt/ranges.h>

#include "base/files.h"
#include "cli/flags.h"
#include "kube/config.h"
#include "net/status_port.h"
#include "net/tokens.h"
#include "routing/endpoint_metrics.h"
#include "routing/soonest_first_token.h"

namespace drover::cli {
namespace {

// Set on the one-machine cluster, whose pods all have this machine's network.
std::optional<std::string> shared_pod_address() { return environment_variable("DROVER_POD_IP"); }

std::size_t default_threads() {
  cpu_set_t usable;
  if (::sched_getaffinity(0, sizeof usable, &usable) != 0) return 1;
  return std::clamp(CPU_COUNT(&usable), 1, 4);
}

// Waiting bodies get half of the budget, so that the queue's fair limits act before its blind one.
routing::FlowOptions within_budget(routing::FlowOptions flow, const RouterFlags& flags) {
  flow.max_bytes = std::min(flow.max_bytes, std::max(flags.max_buffered, flags.max_body) / 2);
  return flow;
}

// A config's scorers were tuned on pages that are fresher than our own policy needs.
discovery::Directory::Options with_scraping(discovery::Directory::Options options,
                                            engine::Scraping scraping, bool own_policy) {
  if (!own_policy && !scraping.interval) scraping.interval = 50ms;
  options.monitors.scraping = std::move(scraping);
  return options;
}

}  // namespace

std::string default_host() {
  return shared_pod_address().value_or(kube::in_pod() ? "" : "127.0.0.1");
}

Result<net::Listener> open_default_port(const net::HostPort& address, const CLI::Option& flag) {
  auto listener = net::Listener::open(address);
  if (!listener && flag.empty() && (!kube::in_pod() || shared_pod_address()))
    listener = net::Listener::open({address.host, 0});
  if (!listener) return wrap(listener.error(), flag.get_name());
  return listener;
}

RouterFlags::RouterFlags()
    : threads(default_threads()),
      drain_delay(kube::in_pod() ? 5s : 0s),
      log_format(::isatty(STDERR_FILENO) != 0 ? "text" : "json") {}

void RouterFlags::add_to(CLI::App& command) {
  command
      .add_option("--threads", threads,
                  "Threads that serve requests; by default one for each CPU, up to 4")
      ->check(CLI::Range(1, 256));
  routing.add_to(command);
  add_size(command, "--max-body", max_body, "The largest request body")->group("LIMITS");
  add_size(command, "--max-buffered", max_buffered, "All request bodies in memory at once")
      ->group("LIMITS");
  command.add_option("--log-level", log_level, "The least that is logged")
      ->check(CLI::IsMember({"debug", "info", "warn", "error"}))
      ->group("LOGS");
  command
      .add_option("--log-format", log_format, "By default text on a terminal, and otherwise json")
      ->check(CLI::IsMember({"json", "text"}))
      ->group("LOGS");
}

Router::Router(const RouterFlags& flags, discovery::RouterConfig config,
               discovery::Directory::Options directory)
    : flags_(&flags),
      own_policy_(config.policy == nullptr),
      passthrough_(config.passthrough),
      kv_options_(std::move(config.kv)),
      id_(net::unguessable_token(16)),
      log_(log::parse_level(flags.log_level).value_or(log::Level::info),
           flags.log_format == "json" ? log::Format::json : log::Format::text),
      balancer_(within_budget(std::move(config.flow), flags),
                own_policy_ ? std::make_unique<routing::SoonestFirstToken>(flags.routing.fallbacks)
                            : std::move(config.policy)),
      directory_(balancer_,
                 with_scraping(std::move(directory), std::move(config.scraping), own_policy_),
                 [this](const auto& table) { publish(table); }) {
  if (kv_options_) kv_events_.emplace(*kv_options_, balancer_, metrics_);
}

gateway::Gateway& Router::open_gateway(net::Listener listener, gateway::Options options) {
  options.threads = flags_->threads;
  options.max_body = flags_->max_body;
  options.max_buffered = flags_->max_buffered;
  options.kv = kv_options_;
  options.explain_key = contact_.explain_key = net::unguessable_token(16);
  return gateway_.emplace(std::move(listener), std::move(options), balancer_, metrics_);
}

picker::Picker& Router::open_picker(net::Listener listener, picker::Options options) {
  options.threads = flags_->threads;
  options.max_body = flags_->max_body;
  options.budget =
      std::make_shared<net::BodyBudget>(std::max(flags_->max_buffered, flags_->max_body));
  options.kv = kv_options_;
  options.by_model = own_policy_;
  options.passthrough |= flags_->routing.has_config() && passthrough_;
  options.version = DROVER_VERSION;
  return picker_.emplace(std::move(listener), std::move(options), balancer_, metrics_);
}

Result<> Router::start(net::Listener status, const Addresses& addresses, net::ServerOptions options,
                       const Guard& guard) {
  if (kv_events_) {
    if (auto started = kv_events_->start(); !started) return started;
  }
  if (has_door())
    metrics_.add_reader([this](auto& into) { routing::read_endpoints(*table_, balancer_, into); });
  const std::string url =
      fmt::format("{}://{}", options.tls ? "https" : "http", status.address().text());
  const net::Handler handler = net::status_handler(metrics_, [this] { return ready(); });
  if (!guard && !options.tls) contact_.status = status.address();
  const net::Handler with_figures = [this, handler](net::Exchange& exchange) {
    const bool wanted = contact_.status && exchange.request().path() == routing::figures_path;
    return wanted ? send_figures(exchange) : handler(exchange);
  };
  status_.emplace(guard ? guard(handler) : with_figures, std::move(options))
      .listen(std::move(status));
  log::info("listening", {{"gateway", addresses.gateway},
                          {"picker", addresses.picker},
                          {"health", addresses.health},
                          {"metrics", url},
                          {"threads", flags_->threads}});
  return {};
}

std::string_view Router::version() { return DROVER_VERSION; }

routing::Figures Router::figures() {
  routing::Figures figures{.router = id_};
  if (gateway_) gateway_->add_figures(figures.models);
  if (picker_) picker_->add_figures(figures.models);
  return figures;
}

Task<> Router::send_figures(net::Exchange& exchange) {
  const net::Response page{.content_type = "application/json",
                           .body = routing::format_figures(figures())};
  co_await exchange.respond(page);
}

void Router::publish(const std::shared_ptr<const routing::RouteTable>& table) {
  table_ = table;
  if (on_table) on_table(*table);
  if (kv_events_) kv_events_->set_table(*table);
  if (gateway_) gateway_->set_table(table);
  if (picker_) picker_->set_table(table);
}

Result<> Router::ready() const {
  if (ready_without_doors) return ready_without_doors();
  const Result<> gateway = gateway_ ? gateway_->ready() : Result<>();
  return gateway && picker_ ? picker_->ready() : gateway;
}

Task<> Router::drain_doors(bool& finished) {
  TaskGroup doors;
  if (gateway_) doors.spawn(gateway_->drain(flags_->drain_delay));
  if (picker_) doors.spawn(picker_->drain(flags_->drain_delay));
  finished =
      co_await with_deadline(now() + flags_->drain_delay + flags_->drain_timeout, doors.join());
}

Task<Result<>> Router::drain() {
  log::info("draining; a second signal stops at once");
  bool finished = false;
  co_await race(drain_doors(finished), signals_.next());
  if (!finished) co_return fail("stopped before every request had ended");
  log::info("drained");
  co_return {};
}

}  // namespace drover::cli
