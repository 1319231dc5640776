#pragma once

#include <optional>

#include "console/routers.h"
#include "net/dial.h"
#include "net/exchange.h"

namespace drover::console {

// The chat box's way to the gateway, where it is a client like any other: it has no API key but the
// one that its user gives as `X-Api-Key`.
class Chat {
 public:
  Chat(std::optional<net::Origin> gateway, const Routers& routers)
      : gateway_(std::move(gateway)), routers_(&routers) {}

  Task<> list_models(net::Exchange& exchange) const;
  Task<> complete(net::Exchange& exchange);

 private:
  std::string explain_keys() const;

  std::optional<net::Origin> gateway_;
  const Routers* routers_;
  std::shared_ptr<bool> in_flight_ = std::make_shared<bool>();  // Each chat holds a copy.
};

}  // namespace drover::console
