#include "picker/replies.h"

#include <algorithm>
#include <numeric>

namespace drover::picker {
namespace {

using net::ProtoWriter;

constexpr std::size_t largest_chunk = 62'000;  // Envoy advises 64 KiB or less for a message.
constexpr std::size_t chunk_overhead = 64;
constexpr std::uint64_t overwrite_or_add = 2;

std::size_t total_size(Pieces pieces) {
  return std::transform_reduce(pieces.begin(), pieces.end(), std::size_t{0}, std::plus(),
                               [](std::string_view piece) { return piece.size(); });
}

void write_set_header(ProtoWriter& out, const net::Header& header) {
  out.message(1, [&] {
    out.message(1, [&] {
      out.bytes(1, header.name);
      out.bytes(3, header.value);
    });
    out.integer(3, overwrite_or_add);
  });
}

// An entry of a google.protobuf.Struct, whose Value `fill` writes.
template <class Fill>
void write_member(ProtoWriter& out, std::string_view key, const Fill& fill) {
  out.message(1, [&] {
    out.bytes(1, key);
    out.message(2, fill);
  });
}

template <class Fill>
void write_struct(ProtoWriter& out, std::string_view key, const Fill& members) {
  write_member(out, key, [&] { out.message(5, members); });
}

void write_metadata(ProtoWriter& out, const Reply& reply) {
  write_struct(out, balancer_namespace, [&] {
    write_member(out, destination_header, [&] { out.bytes(3, reply.destination); });
    if (reply.scores.empty()) return;
    write_struct(out, "x-gateway-destination-endpoint-scores", [&] {
      for (const auto& score : reply.scores)
        write_member(out, score.first, [&] { out.real(2, score.second); });
    });
  });
}

// A CommonResponse.
void write_changes(ProtoWriter& out, const Reply& reply) {
  if (!reply.set.empty() || !reply.remove.empty()) {
    out.message(2, [&] {
      for (const net::Header& header : reply.set) write_set_header(out, header);
      for (const std::string_view name : reply.remove) out.bytes(2, name);
    });
  }
  if (reply.body) {
    out.message(3, [&] {
      out.message(1, [&] {
        for (const std::string_view piece : *reply.body) out.raw(piece);
      });
    });
  }
  if (reply.clear_route_cache) out.integer(5, 1);
}

// Writes `count` bytes of the body, from `offset`.
void write_range(ProtoWriter& out, Pieces pieces, std::size_t offset, std::size_t count) {
  for (const std::string_view piece : pieces) {
    const std::size_t skipped = std::min(offset, piece.size());
    const std::string_view taken = piece.substr(skipped, count);
    out.raw(taken);
    offset -= skipped;
    count -= taken.size();
  }
}

}  // namespace

void send_reply(net::GrpcCall& call, const Reply& reply) {
  call.send([&](ProtoWriter& out) {
    out.message(std::to_underlying(reply.part),
                [&] { out.message(1, [&] { write_changes(out, reply); }); });
    if (!reply.destination.empty()) out.message(8, [&] { write_metadata(out, reply); });
  });
}

void send_streamed(net::GrpcCall& call, Part part, Pieces pieces, bool end_of_stream) {
  const std::size_t size = total_size(pieces);
  const std::size_t step =
      std::clamp(call.max_send(), 2 * chunk_overhead, largest_chunk + chunk_overhead) -
      chunk_overhead;

  std::size_t offset = 0;
  const auto write_chunk = [&](ProtoWriter& out) {
    out.message(1, [&] { write_range(out, pieces, offset, step); });
    if (end_of_stream && offset + step >= size) out.integer(2, 1);
  };
  do {
    // BodyResponse, CommonResponse, BodyMutation, StreamedBodyResponse.
    call.send([&](ProtoWriter& out) {
      out.message(std::to_underlying(part), [&] {
        out.message(1, [&] { out.message(3, [&] { out.message(3, [&] { write_chunk(out); }); }); });
      });
    });
    offset += step;
  } while (offset < size);
}

void send_unchanged(net::GrpcCall& call, Part part) {
  call.send([&](ProtoWriter& out) { out.bytes(std::to_underlying(part), ""); });
}

void send_refusal(net::GrpcCall& call, const Refusal& refusal) {
  call.send([&](ProtoWriter& out) {
    out.message(7, [&] {
      out.message(1, [&] { out.integer(1, refusal.status); });
      out.message(2, [&] {
        if (!refusal.dropped_reason.empty())
          write_set_header(out, {"x-llm-d-request-dropped-reason", refusal.dropped_reason});
        if (refusal.status == 429 || refusal.status == 503)
          write_set_header(out, {"retry-after", "1"});
      });
      out.bytes(3, refusal.body());
    });
  });
  call.finish(net::GrpcCode::ok);
}

}  // namespace drover::picker
