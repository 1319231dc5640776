#pragma once

#include <memory>

#include "base/error.h"
#include "base/metrics.h"
#include "discovery/kv_options.h"
#include "routing/balancer.h"
#include "routing/table.h"

namespace drover::discovery {

// Follows the KV events of every endpoint, and keeps each one's `state.kv`. It belongs to the
// control loop, and starts libzmq's threads only once there is something to follow.
class KvEvents {
 public:
  KvEvents(KvOptions options, routing::Balancer& balancer, Metrics& metrics);
  KvEvents(const KvEvents&) = delete;
  KvEvents& operator=(const KvEvents&) = delete;
  ~KvEvents();

  // Binds the options' address, if they have one. Call it once, at start-up.
  Result<> start();

  void set_table(const routing::RouteTable& table);

 private:
  class Followers;
  std::shared_ptr<Followers> followers_;  // The reader of metrics has a weak pointer.
};

}  // namespace drover::discovery
