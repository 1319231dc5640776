#pragma once

#include <expected>
#include <memory>
#include <string>

#include "gateway/errors.h"
#include "gateway/explanation.h"
#include "gateway/forwarding.h"
#include "gateway/worker.h"
#include "routing/request.h"

namespace drover::gateway {

template <class T = void>
using OrRefusal = std::expected<T, Refusal>;

inline std::unexpected<Refusal> refuse(int status, std::string_view code, std::string message,
                                       std::string_view field = {}) {
  return std::unexpected(Refusal{status, code, std::move(message), field});
}

inline constexpr routing::Api tokenize_api{"/tokenize", "prompt", "messages"};

// One request on its way through the gateway. However it ends, even by the client leaving, its
// destructor counts and logs it.
class Call {
 public:
  Call(Worker& owner, net::Exchange& client);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  bool may_use(const routing::Route& candidate) const {
    return !grant || grant->allows(candidate.ns);
  }

  // Waits for the worker's table or keys to be replaced, and counts as held meanwhile.
  // False once the request is `patience` old, counting from when it was first held.
  Task<bool> hold(Duration patience);

  // Holds while the table may be about to learn more names. False if it will not, or not soon.
  Task<bool> hold_for_discovery();

  // For eviction: `stopped` returns once the task last given to `stop_when` has.
  void stop_when(Task<> signal);
  Task<> stopped();

  ModelMetrics& metrics();

  Worker& worker;
  net::Exchange& exchange;
  const Instant start = now();
  const RequestId id;
  const routing::Api* api;
  std::shared_ptr<const Grant> grant;  // Null if no key is needed.
  std::shared_ptr<const routing::Route> route;
  std::shared_ptr<routing::Endpoint> endpoint;  // Of the last attempt.
  std::string rename_to;  // The `model` that the response is to show, after a rewrite.
  bool responding = false;
  bool spare = false;  // Its times say nothing of the service, and stay out of the histograms.
  routing::OutcomeEntry outcome;
  std::unique_ptr<Explanation> explanation;  // Null unless the console asked for it.
  int attempts = 0;
  int status = 499;  // Until a response has been sent whole.
  std::string problem;

 private:
  Task<> stop_after(Task<> signal);

  Instant held_since_ = never;
  ModelMetrics* metrics_ = nullptr;
  Event stop_;
  TaskGroup stopper_;
};

// The gateway's handler.
Task<> serve_call(Worker& worker, net::Exchange& exchange);

}  // namespace drover::gateway
