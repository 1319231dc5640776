#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kube/client.h"

namespace drover::kube {

// What a controller that must clean up after an object does next.
enum class Lifecycle : std::uint8_t {
  needs_finalizer,  // Add it, before doing anything that needs cleaning up.
  live,             // Reconcile.
  needs_cleanup,    // Clean up, then remove the finalizer.
  gone,             // Nothing: it is being deleted, and does not wait for us.
};

Lifecycle lifecycle_of(const ObjectMeta& metadata, std::string_view finalizer);

// Both fail with a conflict if the object has changed since `seen`, so that a stale cache can
// neither drop another's finalizer nor skip a clean-up. Removal from a vanished object succeeds.
Task<ApiResult<>> add_finalizer(Client& client, Resource resource, ObjectMeta seen,
                                std::string finalizer);
Task<ApiResult<>> remove_finalizer(Client& client, Resource resource, ObjectMeta seen,
                                   std::string finalizer);

}  // namespace drover::kube
