#pragma once

#include <memory>

#include "base/async.h"
#include "base/metrics.h"
#include "net/listener.h"
#include "picker/options.h"
#include "routing/balancer.h"
#include "routing/figures.h"

namespace drover::picker {

// The front door for Envoy's ext_proc filter: a gRPC port, and the worker threads that serve it.
// Its methods belong to the control thread. Make it before `balancer` has picked anything.
class Picker {
 public:
  // `metrics` must not be asked for its page after the picker is gone.
  Picker(net::Listener grpc, Options options, routing::Balancer& balancer, Metrics& metrics);
  Picker(const Picker&) = delete;
  Picker& operator=(const Picker&) = delete;
  ~Picker();  // Cuts whatever is still in flight.

  // Serves gRPC health in plaintext, from the control thread, for as long as the picker lives.
  void serve_health(net::Listener listener);

  void set_table(const std::shared_ptr<const routing::RouteTable>& table);

  // A replica that is not the leader serves whoever calls, but is not ready. By default it leads.
  void set_leading(bool leading);

  Result<> ready() const;
  void add_figures(routing::FiguresByModel& to) const;

  // Fails readiness, goes on serving for `delay` so that gateways can notice, then sends GOAWAY,
  // refuses the requests that still wait, and returns when the last stream has ended.
  Task<> drain(Duration delay);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace drover::picker
