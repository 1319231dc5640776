#pragma once

#include "local/container_log.h"
#include "net/exchange.h"

namespace drover::local {

// Answers the request that `kubectl logs` becomes. To follow, it looks again on each `written`.
Task<> serve_log(net::Exchange& exchange, LogSource source, Event& written);

}  // namespace drover::local
