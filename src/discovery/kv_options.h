#pragma once

#include <cstdint>
#include <string>

#include "base/clock.h"

namespace drover::discovery {

// Precise prefix routing: where KV events and token ids come from.
struct KvOptions {
  std::uint16_t port = 5557;  // Each endpoint is dialled at this plus its rank.
  std::string bind;           // A ZeroMQ address. If set, engines dial us instead.
  std::string topic = "kv@";
  std::uint16_t replay_port = 0;  // Plus the rank; 0 for no replay.
  std::string render_url;         // If empty, one of the route's endpoints renders.
  std::string render_model;       // If empty, the request's own.
  Duration render_timeout = 5s;
  bool speculative = true;  // A prompt counts as cached from when it is sent.
  Duration speculative_ttl = 2s;
};

}  // namespace drover::discovery
