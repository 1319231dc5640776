#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/task.h"
#include "bench/load/chats.h"
#include "net/address.h"

namespace drover::load {

enum class Mode : std::uint8_t {
  requests,  // Each connection sends one request after another, for `duration`.
  streams,   // Each connection reads one stream to its end.
  hold       // Each stream is read to its first token, and kept open until a signal comes.
};

struct Plan {
  net::HostPort target;
  Mode mode = Mode::requests;
  ChatShape shape;
  std::size_t connections = 16;
  Duration duration = 1s;
};

// Prints one line of JSON: the `count` of requests, tokens or open streams, and `p50_us` and
// `p99_us` of the time to an answer, to the next token or to the first. Any wrong response is an
// error, even after that line.
Task<Result<>> run_load(Plan plan);

}  // namespace drover::load
