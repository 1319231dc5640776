#pragma once

#include <span>
#include <string_view>

#include "net/head.h"

// W3C trace context. A router starts no span of its own, so it passes the headers on unchanged.
namespace drover::routing {

// The 32 digits in `traceparent`, or "" unless there is exactly one such header and it is valid.
std::string_view trace_id_in(std::span<const net::Header> headers);

// For a call that a router makes on a request's behalf. An invalid context is left out.
void copy_trace_context(std::span<const net::Header> from, net::Headers& to);

}  // namespace drover::routing
