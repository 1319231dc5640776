#pragma once

#include <memory>
#include <string>

#include <CLI/App.hpp>

#include "base/log.h"
#include "base/signals.h"
#include "discovery/directory.h"
#include "gateway/gateway.h"

// What `drover route` and `drover run` have in common: all but where the pools come from.
namespace drover::cli {

struct RouterFlags {
  RouterFlags();
  void add_to(CLI::App& command);

  net::HostPort listen;
  net::HostPort metrics_listen;
  const CLI::Option* metrics_listen_given = nullptr;
  gateway::Options gateway;
  std::string tls_certificate;
  std::string tls_key;
  Duration drain_delay;
  Duration drain_timeout = 10min;
  std::string log_level = "info";
  std::string log_format;
};

class Router {
 public:
  // Opens the ports. It needs the thread's Loop.
  static Result<std::unique_ptr<Router>> start(const RouterFlags& flags,
                                               discovery::Directory::Options directory);

  Router(const RouterFlags& flags, net::Listener listener, gateway::Options options,
         discovery::Directory::Options directory);

  gateway::Gateway& gateway() { return gateway_; }
  discovery::Directory& directory() { return directory_; }

  // Until SIGTERM or SIGINT, and then until the last request ends or a second signal comes.
  Task<Result<>> serve();

 private:
  Task<> drain(bool& finished);

  const RouterFlags* flags_;
  StopSignals signals_;
  log::Writer log_;
  Metrics metrics_;
  routing::Balancer balancer_;
  gateway::Gateway gateway_;
  discovery::Directory directory_;
  net::HttpServer status_;
};

}  // namespace drover::cli
