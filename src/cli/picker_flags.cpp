#include "cli/picker_flags.h"

#include <CLI/ExtraValidators.hpp>

#include "cli/flags.h"

namespace drover::cli {

void PickerFlags::add_to(CLI::App& command, RouterFlags& router) {
  const std::vector flags{
      command.add_flag("--secure-serving", secure, "Serve ext_proc over TLS; =false turns it off"),
      command
          .add_option("--cert-path", certificate_folder,
                      "Holds tls.crt and tls.key, reloaded when they change; by default the "
                      "certificate is self-signed")
          ->type_name("FOLDER"),
      command.add_option("--tls-min-version", tls.min_version, "VersionTLS12 or VersionTLS13"),
      command.add_option("--tls-cipher-suites", tls.cipher_suites, "For TLS 1.2, by IANA name")
          ->delimiter(',')
          ->default_str(""),
      command.add_option("--body-mode", body_mode, "For an Envoy that does not say which it uses")
          ->check(CLI::IsMember({"full-duplex", "buffered"})),
      command
          .add_option("--fallbacks", router.routing.fallbacks,
                      "Further endpoints to name, for a proxy that retries down a list")
          ->check(CLI::Range(0, 16)),
      command.add_flag("--passthrough", options.passthrough,
                       "Route requests for unknown paths unread, instead of refusing them"),
      command.add_flag("--disable-endpoint-subset-filter", ignore_subsets, "Ignore subset hints"),
      command.add_flag("--emit-endpoint-scores", emit_scores, "Put the scores in the metadata"),
      command.add_flag("--enable-grpc-stream-metrics", options.stream_metrics,
                       "Count and time the gRPC streams"),
      command.add_flag("--conformance", options.conformance,
                       "Honour the test headers of the Gateway API conformance suite"),
      add_size(command, "--grpc-max-recv-msg-size", options.max_receive_message,
               "The largest message from the proxy"),
      add_size(command, "--grpc-max-send-msg-size", options.max_send_message,
               "The largest message to it"),
      add_duration(command, "--request-timeout", options.request_timeout,
                   "For silence before a request has all come"),
      add_duration(command, "--stream-timeout", options.stream_timeout, "For silence afterwards")};
  for (CLI::Option* flag : flags) flag->group("PICKER");
}

Result<picker::Picker*> PickerFlags::open(Router& router, net::Listener listener,
                                          TaskGroup& tasks) const {
  picker::Options chosen = options;
  chosen.subset_filter = !ignore_subsets;
  if (body_mode == "buffered") chosen.body_mode = picker::BodyMode::buffered;
  if (secure && certificate_folder.empty()) {
    const auto context = net::TlsContext::self_signed(tls);
    if (!context) return Failure(context.error());
    chosen.tls = [context = *context] { return context; };
  } else if (secure) {
    const std::filesystem::path folder = certificate_folder;
    const auto source = follow_certificate(
        std::make_shared<net::ReloadingCertificate>(folder / "tls.crt", folder / "tls.key", tls),
        tasks);
    if (!source) return wrap(source.error(), "--cert-path");
    chosen.tls = *source;
  }
  router.balancer().policy().emit_scores = emit_scores;
  return &router.open_picker(std::move(listener), std::move(chosen));
}

Result<TlsSource> follow_certificate(std::shared_ptr<net::ReloadingCertificate> certificate,
                                     TaskGroup& tasks) {
  if (const auto loaded = certificate->reload(); !loaded) return Failure(loaded.error());
  tasks.spawn([](std::shared_ptr<net::ReloadingCertificate> kept) -> Task<> {
    co_await kept->reload_every(1s);
  }(certificate));
  return [certificate = std::move(certificate)] { return certificate->current(); };
}

}  // namespace drover::cli
