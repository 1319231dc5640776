#pragma once

#include "picker/replies.h"
#include "picker/scheduling.h"

namespace drover::picker {

// Has the reply remove the client's copies of routing headers, except those that it replaces.
void remove_routing_headers(const Inbound& inbound, Reply& reply);

struct Delivery {
  Part part;                 // Whose reply carries the destination.
  bool return_body = false;  // Envoy has kept no copy of it.
  bool body_ends_stream = false;
};

// Tells Envoy where to send the request, and with what changes.
void send_decision(net::GrpcCall& call, const Inbound& inbound, const Decision& decision,
                   const Delivery& delivery, Random& random);

}  // namespace drover::picker
