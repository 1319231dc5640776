#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/clock.h"
#include "base/error.h"
#include "base/task.h"

namespace drover::net {
struct Request;
}

namespace drover::kube {

struct Config;

// A response whose head has arrived. Destroying it abandons the rest.
class Incoming {
 public:
  virtual ~Incoming() = default;

  // What has arrived, valid until the next call; empty only at the end.
  virtual Task<Result<std::string_view>> read(Instant deadline) = 0;

  int status = 0;
  std::optional<Duration> retry_after;
};

// Carries requests to the API server and proves who we are. Tests on simulated time script one.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual Task<Result<std::unique_ptr<Incoming>>> send(const net::Request& request,
                                                       Duration timeout) = 0;
};

// Fails at once for a certificate, key or token file that cannot be used.
Result<std::unique_ptr<Transport>> make_transport(Config config);

}  // namespace drover::kube
