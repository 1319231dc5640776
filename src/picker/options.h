#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/clock.h"
#include "discovery/kv_options.h"
#include "net/body.h"
#include "net/tls.h"

namespace drover::picker {

// How Envoy sends a body. The values are those on the wire.
enum class BodyMode : std::uint8_t { none, streamed, buffered, buffered_partial, full_duplex };

struct Options {
  std::size_t threads = 1;
  // Asked for each new connection, from any thread. Unset for plaintext. Its contexts must offer
  // HTTP/2: see `net::TlsServerOptions`.
  std::function<std::shared_ptr<const net::TlsContext>()> tls;

  BodyMode body_mode = BodyMode::full_duplex;  // For a stream without a `protocol_config`.
  std::size_t max_receive_message = 4U << 20U;
  std::size_t max_send_message = (std::size_t{1} << 31U) - 1;
  std::size_t max_body = 64U << 20U;
  // Counts request bodies, and messages on their way in and out.
  std::shared_ptr<net::BodyBudget> budget = std::make_shared<net::BodyBudget>(1U << 30U);
  Duration request_timeout = 60s;  // For silence before a request has all come.
  Duration stream_timeout = 1h;    // For silence afterwards.

  std::string pool;          // namespace/name. If empty, each call says which it means.
  bool by_model = true;      // Keep to the endpoints that list the model, if any does.
  bool passthrough = false;  // Route requests for unknown paths unread, instead of refusing them.
  bool subset_filter = true;
  Duration hold_timeout = 0s;  // For a pool to get an endpoint, unless flow control queues.
  std::optional<discovery::KvOptions> kv;

  bool health_checking = false;  // Serve gRPC health on the ext_proc port too.
  bool conformance = false;      // Honour the conformance suite's two test headers.
  bool stream_metrics = false;
  std::string version;
};

}  // namespace drover::picker
