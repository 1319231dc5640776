#pragma once

#include "gateway/call.h"

namespace drover::gateway {

// Reads the body, picks an endpoint, tries others if that fails, and relays the answer.
// A refusal means that nothing has been sent to the client yet.
Task<OrRefusal<>> serve_inference(Call& call);

}  // namespace drover::gateway
