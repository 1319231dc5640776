#pragma once

#include "gateway/call.h"
#include "gateway/pending.h"

// From a parsed request to an endpoint.
namespace drover::gateway {

// Sets `call.route`, after any rewrite, and `pending.query`.
Task<OrRefusal<>> bind_route(Call& call, Pending& pending);

// Picks from the newest table, and holds the request while its model is full or between endpoints.
Task<OrRefusal<routing::Assignment>> assign(Call& call, Pending& pending);

}  // namespace drover::gateway
