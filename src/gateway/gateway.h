#pragma once

#include <memory>

#include "base/metrics.h"
#include "gateway/worker.h"
#include "net/worker_threads.h"

namespace drover::gateway {

// The OpenAI front door: a port, and the worker threads that serve it. Its methods belong to the
// control thread. Requests are held until it has both a table and a word on keys.
class Gateway {
 public:
  // `metrics` must not be asked for its page after the gateway is gone.
  Gateway(net::Listener listener, Options options, routing::Balancer& balancer, Metrics& metrics);
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway();  // Cuts whatever is still in flight.

  void set_table(const std::shared_ptr<const routing::RouteTable>& table);
  void set_keys(const std::shared_ptr<const KeyRing>& keys);  // Null if none is needed.

  Result<> ready() const;
  void add_figures(routing::FiguresByModel& to) { shared_.metrics.add_figures(to); }

  // Fails readiness and asks clients to reconnect, goes on accepting for `delay` so that load
  // balancers can notice, and returns when the last request has ended.
  Task<> drain(Duration delay);

 private:
  void update_readiness() { shared_.ready = ready().has_value(); }

  Shared shared_;
  bool table_was_complete_ = false;
  bool keys_known_ = false;
  bool draining_ = false;
  net::WorkerThreads<Worker> threads_;
  TaskGroup tasks_;
};

}  // namespace drover::gateway
