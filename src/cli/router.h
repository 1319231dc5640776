#pragma once

#include <memory>
#include <optional>
#include <string>

#include <CLI/App.hpp>

#include "base/log.h"
#include "base/signals.h"
#include "cli/routing_flags.h"
#include "discovery/directory.h"
#include "discovery/kv_events.h"
#include "discovery/replica_report.h"
#include "gateway/gateway.h"
#include "picker/picker.h"

// What `drover route`, `run` and `epp` have in common: all but where the pools come from.
namespace drover::cli {

// Loopback, or every address in a pod.
std::string default_host();

// A port that several routers on one machine would all want. Outside a pod a free one is taken if
// it is in use, unless the user named it.
Result<net::Listener> open_default_port(const net::HostPort& address, const CLI::Option& flag);

struct RouterFlags {
  RouterFlags();
  void add_to(CLI::App& command);

  RoutingFlags routing;
  std::size_t threads;
  std::size_t max_body = 64U << 20U;
  std::size_t max_buffered = 1U << 30U;
  Duration drain_delay;
  Duration drain_timeout = 10min;
  std::string log_level = "info";
  std::string log_format;
};

// The routing core, and whichever front doors are opened on it. It needs the thread's Loop.
class Router {
 public:
  Router(const RouterFlags& flags, discovery::RouterConfig config,
         discovery::Directory::Options directory);

  // The flags' threads and limits, and the config's choices, are laid over these options.
  gateway::Gateway& open_gateway(net::Listener listener, gateway::Options options);
  picker::Picker& open_picker(net::Listener listener, picker::Options options);

  // For the `listening` line of the log. Those of doors that are not open are empty.
  struct Addresses {
    std::string gateway;
    std::string picker;
    std::string health;
  };

  // Once the doors are open. A port with a guard or TLS offers the console no figures.
  using Guard = std::function<net::Handler(net::Handler)>;
  Result<> start(net::Listener status, const Addresses& addresses, net::ServerOptions options = {},
                 const Guard& guard = {});

  routing::Balancer& balancer() { return balancer_; }
  Metrics& metrics() { return metrics_; }
  bool has_door() const { return gateway_ || picker_; }
  discovery::Directory& directory() { return directory_; }

  static std::string_view version();
  const discovery::ConsoleContact& contact() const { return contact_; }
  routing::Figures figures();

  std::function<void(const routing::RouteTable&)> on_table;  // Before the doors get it.
  std::function<Result<>()> ready_without_doors;

  Task<> until_signal() { return signals_.next(); }

  // Until the last request ends or a second signal comes.
  Task<Result<>> drain();

 private:
  void publish(const std::shared_ptr<const routing::RouteTable>& table);
  Result<> ready() const;
  Task<> send_figures(net::Exchange& exchange);
  Task<> drain_doors(bool& finished);

  const RouterFlags* flags_;
  bool own_policy_;
  bool passthrough_;
  std::optional<discovery::KvOptions> kv_options_;
  std::string id_;
  discovery::ConsoleContact contact_;
  StopSignals signals_;
  log::Writer log_;
  Metrics metrics_;
  routing::Balancer balancer_;
  std::shared_ptr<const routing::RouteTable> table_ = std::make_shared<const routing::RouteTable>();
  std::optional<discovery::KvEvents> kv_events_;
  std::optional<gateway::Gateway> gateway_;
  std::optional<picker::Picker> picker_;
  discovery::Directory directory_;
  std::optional<net::HttpServer> status_;
};

}  // namespace drover::cli
