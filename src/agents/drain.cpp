#include "agents/drain.h"

#include "engine/client.h"

namespace drover::agents {
namespace {

constexpr Duration poll_period = 100ms;

}  // namespace

Task<Result<>> wait_until_idle(net::HostPort engine, std::string api_key, Duration quiet) {
  engine::Client client({.address = engine}, api_key);
  Instant last_busy = now();
  for (bool reached = false;; reached = true) {
    const auto load = co_await client.load();
    const Cause cause = load ? Cause::other : load.error().cause;
    if (cause == Cause::unreachable && reached) co_return {};
    if (cause == Cause::unreachable) co_return wrap(load.error(), "no engine at " + engine.text());
    // An engine in the middle of a long step may be too slow to answer.
    const bool busy = load ? load->running + load->waiting > 0 : cause == Cause::timeout;
    if (busy) last_busy = now();
    if (!busy && now() >= last_busy + quiet) {
      if (!load) co_return wrap(load.error(), "cannot tell whether the engine is idle");
      co_return {};
    }
    co_await sleep_for(poll_period);
  }
}

}  // namespace drover::agents
