#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "console/chat.h"
#include "console/guard.h"
#include "console/overview_cache.h"
#include "console/traffic.h"
#include "net/server.h"

namespace drover::console {

struct Options {
  std::filesystem::path token_file;  // Needed unless the listener is on loopback.
  std::optional<net::Origin> gateway;
  Routers routers;
  OverviewCache::Reader read_overview;  // Unset without Kubernetes.
  std::string version;
};

// The web page and its API, on the admin port and the control thread. Until a browser comes, it is
// a listening socket and nothing more.
class Console {
 public:
  Console(net::Listener listener, Options options);

 private:
  Task<> serve(net::Exchange& exchange);
  Task<net::Response> answer(const net::Head& request);
  net::Response about() const;

  Options options_;
  Guard guard_;
  TrafficWatch traffic_{options_.routers};
  OverviewCache overview_{options_.read_overview};
  Chat chat_{options_.gateway, options_.routers};
  net::HttpServer server_;
};

}  // namespace drover::console
