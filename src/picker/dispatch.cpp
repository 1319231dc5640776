#include "picker/dispatch.h"

#include <array>

#include <boost/json/serialize.hpp>

#include "net/tokens.h"
#include "routing/explanation.h"

namespace drover::picker {
namespace {

constexpr std::string_view target_pod_header = "target-pod";

// In retry order.
std::string destinations(const routing::Assignment& assignment) {
  std::string list = assignment.endpoint()->address();
  for (const auto& fallback : assignment.directions().fallbacks)
    list.append(",").append(fallback->address());
  return list;
}

}  // namespace

void remove_routing_headers(const Inbound& inbound, Reply& reply) {
  for (const net::Header& header : inbound.headers()) {
    const auto is_same = [&](std::string_view name) {
      return equals_ignoring_case(name, header.name);
    };
    if ((routing::is_routing_header(header.name) || is_same(routing::explain_header)) &&
        std::ranges::none_of(reply.set, is_same, &net::Header::name) &&
        std::ranges::none_of(reply.remove, is_same)) {
      reply.remove.push_back(header.name);
    }
  }
}

void send_decision(net::GrpcCall& call, const Inbound& inbound, const Decision& decision,
                   const Delivery& delivery, Random& random) {
  const routing::Directions& directions = decision.assignment.directions();
  const std::string destination = destinations(decision.assignment);
  Reply reply{.part = delivery.part,
              .clear_route_cache = true,
              .destination = destination,
              .scores = directions.scores};
  reply.set.emplace_back(destination_header, destination);
  if (decision.pool->traits->target_pod_header)
    reply.set.emplace_back(target_pod_header, decision.assignment.endpoint()->address());
  if (directions.prefiller)
    reply.set.emplace_back("x-prefiller-host-port", directions.prefiller->address());
  if (directions.encoder)
    reply.set.emplace_back("x-encoder-hosts-ports", directions.encoder->address());
  const std::string id = inbound.header("x-request-id").empty() ? net::new_uuid(random) : "";
  if (!id.empty()) reply.set.emplace_back("x-request-id", id);
  if (delivery.part == Part::request_headers) remove_routing_headers(inbound, reply);

  // Only the value of `model` is replaced, so every other byte arrives as the client sent it.
  const std::string_view body = inbound.body();
  std::array<std::string_view, 3> pieces{body};
  std::string model;
  if (!decision.rewritten_model.empty()) {
    model = boost::json::serialize(valid_utf8(decision.rewritten_model));
    pieces = {body.substr(0, decision.request.model_begin), model,
              body.substr(decision.request.model_end)};
    if (!delivery.return_body) reply.body = pieces;
  }
  const fmt::format_int length(pieces[0].size() + pieces[1].size() + pieces[2].size());
  if (delivery.return_body || reply.body)
    reply.set.emplace_back("Content-Length", std::string_view(length.data(), length.size()));

  // Enough for the usual headers, and for the framing of the body's pieces.
  call.reserve(512 + (delivery.return_body ? body.size() + (body.size() / 512) : 0));
  send_reply(call, reply);
  if (delivery.return_body)
    send_streamed(call, Part::request_body, pieces, delivery.body_ends_stream);
}

}  // namespace drover::picker
