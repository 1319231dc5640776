#include "cli/router.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include <CLI/ExtraValidators.hpp>

#include "cli/flags.h"
#include "kube/config.h"
#include "net/status_port.h"

namespace drover::cli {
namespace {

std::size_t default_threads() {
  cpu_set_t usable;
  if (::sched_getaffinity(0, sizeof usable, &usable) != 0) return 1;
  return std::clamp(CPU_COUNT(&usable), 1, 4);
}

Result<net::Listener> open_status_port(const RouterFlags& flags) {
  auto listener = net::Listener::open(flags.metrics_listen);
  // Several routers on one machine should start without a second port to choose for each.
  const bool movable = flags.metrics_listen_given->empty() && !kube::in_pod();
  if (!listener && movable) return net::Listener::open({flags.metrics_listen.host, 0});
  return listener;
}

}  // namespace

RouterFlags::RouterFlags()
    : listen{kube::in_pod() ? "" : "127.0.0.1", 8080},
      metrics_listen{listen.host, 9090},
      gateway{.threads = default_threads()},
      drain_delay(kube::in_pod() ? 5s : 0s),
      log_format(::isatty(STDERR_FILENO) != 0 ? "text" : "json") {}

void RouterFlags::add_to(CLI::App& command) {
  add_address(command, "--listen", listen,
              "Where clients connect. An empty host means every address");
  metrics_listen_given = add_address(command, "--metrics-listen", metrics_listen,
                                     "Where /metrics, /healthz and /readyz are served");
  command.add_option("--threads", gateway.threads, "Threads that serve requests")
      ->check(CLI::Range(1, 256));
  CLI::Option* certificate = command.add_option(
      "--tls-cert", tls_certificate, "Serve HTTPS with this PEM chain, reloaded when it changes");
  command.add_option("--tls-key", tls_key, "Its private key")
      ->needs(certificate)
      ->type_name("FILE");
  certificate->needs("--tls-key")->type_name("FILE");

  const std::vector limits{
      add_size(command, "--max-body", gateway.max_body, "The largest request body"),
      add_size(command, "--max-buffered", gateway.max_buffered,
               "All request bodies in memory at once"),
      add_duration(command, "--client-timeout", gateway.client.read,
                   "For a request's headers, and for a pause in its body"),
      add_duration(command, "--send-timeout", gateway.client.write,
                   "For a client that takes none of its response"),
      add_duration(command, "--idle-timeout", gateway.client.idle,
                   "For a connection between requests"),
      add_duration(command, "--connect-timeout", gateway.connect_timeout,
                   "For a connection to an engine"),
      add_duration(command, "--engine-timeout", gateway.engine_timeout,
                   "For an engine's first byte, and between its bytes"),
      add_duration(command, "--hold-timeout", gateway.hold_timeout,
                   "How long a request waits for a pod that is starting"),
      add_duration(command, "--drain-delay", drain_delay,
                   "How long new connections are taken after SIGTERM"),
      add_duration(command, "--drain-timeout", drain_timeout,
                   "How long requests may then take to end")};
  for (CLI::Option* limit : limits) limit->group("LIMITS");

  const std::vector logs{command.add_flag("--access-log", gateway.access_log,
                                          "Log every request, not only those that fail"),
                         command.add_option("--log-level", log_level)
                             ->check(CLI::IsMember({"debug", "info", "warn", "error"})),
                         command
                             .add_option("--log-format", log_format,
                                         "By default text on a terminal, and otherwise json")
                             ->check(CLI::IsMember({"json", "text"}))};
  for (CLI::Option* option : logs) option->group("LOGS");
}

Result<std::unique_ptr<Router>> Router::start(const RouterFlags& flags,
                                              discovery::Directory::Options directory) {
  gateway::Options options = flags.gateway;
  options.engine_key = directory.engine_key;
  if (!flags.tls_certificate.empty()) {
    options.certificate =
        std::make_shared<net::ReloadingCertificate>(flags.tls_certificate, flags.tls_key);
    if (const auto loaded = options.certificate->reload(); !loaded) return Failure(loaded.error());
  }
  auto listener = net::Listener::open(flags.listen);
  if (!listener) return wrap(listener.error(), "--listen");
  auto status_port = open_status_port(flags);
  if (!status_port) return wrap(status_port.error(), "--metrics-listen");

  const std::string url =
      fmt::format("{}://{}", options.certificate ? "https" : "http", listener->address().text());
  auto router = std::make_unique<Router>(flags, std::move(*listener), std::move(options),
                                         std::move(directory));
  log::info("listening", {{"gateway", url},
                          {"metrics", "http://" + status_port->address().text()},
                          {"threads", flags.gateway.threads}});
  router->status_.listen(std::move(*status_port));
  return router;
}

Router::Router(const RouterFlags& flags, net::Listener listener, gateway::Options options,
               discovery::Directory::Options directory)
    : flags_(&flags),
      log_(log::parse_level(flags.log_level).value_or(log::Level::info),
           flags.log_format == "json" ? log::Format::json : log::Format::text),
      gateway_(std::move(listener), std::move(options), balancer_, metrics_),
      directory_(balancer_, std::move(directory),
                 [this](const auto& table) { gateway_.set_table(table); }),
      status_(net::status_handler(metrics_, [this] { return gateway_.ready(); })) {}

Task<> Router::drain(bool& finished) {
  const Instant deadline = now() + flags_->drain_delay + flags_->drain_timeout;
  finished = co_await with_deadline(deadline, gateway_.drain(flags_->drain_delay));
}

Task<Result<>> Router::serve() {
  co_await signals_.next();
  log::info("draining; a second signal stops at once");
  bool finished = false;
  co_await race(drain(finished), signals_.next());
  if (!finished) co_return fail("stopped before every request had ended");
  log::info("drained");
  co_return {};
}

}  // namespace drover::cli
