#pragma once

#include <string_view>

#include "gateway/call.h"

namespace drover::gateway {

// An engine's response, read as far as the first bytes of its body.
struct Answer {
  net::Reply reply;
  std::string_view first_piece;
};

// Passes the response on as it arrives. It reads the next piece only once the client has taken the
// last, so a slow client slows the engine instead of filling our memory.
Task<> relay(Call& call, Answer& answer, const net::Headers& added_headers);

}  // namespace drover::gateway
