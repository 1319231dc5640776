#pragma once

#include "base/task.h"
#include "local/layout.h"

namespace drover::local {

// Applies what the node agent and Drover need in order to start: accounts, roles, CRDs, the storage
// class and simulated nodes. Writes Drover's kubeconfig.
Task<Result<>> bootstrap(const Layout& layout);

}  // namespace drover::local
