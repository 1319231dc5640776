#include "cli/gateway_flags.h"

#include "cli/flags.h"

namespace drover::cli {

void GatewayFlags::add_to(CLI::App& command, RouterFlags& router) {
  add_address(command, "--listen", listen,
              "Where clients connect. An empty host means every address");
  metrics_flag = add_address(command, "--metrics-listen", metrics_listen,
                             "Where /metrics, /healthz and /readyz are served");
  CLI::Option* certificate = command.add_option(
      "--tls-cert", tls_certificate, "Serve HTTPS with this PEM chain, reloaded when it changes");
  command.add_option("--tls-key", tls_key, "Its private key")
      ->needs(certificate)
      ->type_name("FILE");
  certificate->needs("--tls-key")->type_name("FILE");
  router.add_to(command);

  const std::vector limits{add_duration(command, "--client-timeout", options.client.read,
                                        "For a request's headers, and for a pause in its body"),
                           add_duration(command, "--send-timeout", options.client.write,
                                        "For a client that takes none of its response"),
                           add_duration(command, "--idle-timeout", options.client.idle,
                                        "For a connection between requests"),
                           add_duration(command, "--connect-timeout", options.connect_timeout,
                                        "For a connection to an engine"),
                           add_duration(command, "--engine-timeout", options.engine_timeout,
                                        "For an engine's first byte, and between its bytes"),
                           add_duration(command, "--hold-timeout", options.hold_timeout,
                                        "How long a request waits for a pod that is starting"),
                           add_duration(command, "--drain-delay", router.drain_delay,
                                        "How long new connections are taken after SIGTERM"),
                           add_duration(command, "--drain-timeout", router.drain_timeout,
                                        "How long requests may then take to end")};
  for (CLI::Option* limit : limits) limit->group("LIMITS");
  command
      .add_flag("--access-log", options.access_log, "Log every request, not only those that fail")
      ->group("LOGS");
}

Result<gateway::Gateway*> GatewayFlags::open(Router& router, Router::Addresses& addresses) const {
  gateway::Options chosen = options;
  if (!tls_certificate.empty()) {
    chosen.certificate = std::make_shared<net::ReloadingCertificate>(tls_certificate, tls_key);
    if (const auto loaded = chosen.certificate->reload(); !loaded) return Failure(loaded.error());
  }
  auto listener = net::Listener::open(listen);
  if (!listener) return wrap(listener.error(), "--listen");
  addresses.gateway =
      fmt::format("{}://{}", chosen.certificate ? "https" : "http", listener->address().text());
  return &router.open_gateway(std::move(*listener), std::move(chosen));
}

Result<> GatewayFlags::start(Router& router, const Router::Addresses& addresses) const {
  auto status = open_default_port(metrics_listen, *metrics_flag);
  if (!status) return Failure(status.error());
  return router.start(std::move(*status), addresses);
}

}  // namespace drover::cli
