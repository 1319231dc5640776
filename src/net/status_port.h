#pragma once

#include <functional>

#include "base/metrics.h"
#include "net/server.h"

namespace drover::net {

// Serves /metrics, /healthz (the process answers) and /readyz (503 with the reason if `ready`
// fails).
Handler status_handler(const Metrics& metrics, std::function<Result<>()> ready);

}  // namespace drover::net
