#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <boost/container/small_vector.hpp>

#include "net/grpc_call.h"
#include "picker/messages.h"
#include "picker/refusal.h"

// Writes what Envoy is told.
namespace drover::picker {

inline constexpr std::string_view destination_header = "x-gateway-destination-endpoint";

using Pieces = std::span<const std::string_view>;  // Of one body.

// A reply to headers or to a body that Envoy has kept. By default it changes nothing.
struct Reply {
  Part part;
  boost::container::small_vector<net::Header, 8> set;
  boost::container::small_vector<std::string_view, 4> remove;
  std::optional<Pieces> body;  // In place of Envoy's.
  bool clear_route_cache = false;
  std::string_view destination;  // For the metadata, with the scores.
  std::span<const std::pair<std::string, double>> scores;
};

void send_reply(net::GrpcCall& call, const Reply& reply);

// Hands back a body, or a piece of one, in full-duplex mode.
void send_streamed(net::GrpcCall& call, Part part, Pieces pieces, bool end_of_stream);

// Answers trailers.
void send_unchanged(net::GrpcCall& call, Part part);

// Has Envoy answer the client, and ends the call.
void send_refusal(net::GrpcCall& call, const Refusal& refusal);

}  // namespace drover::picker
