#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "base/backoff.h"
#include "net/head.h"
#include "routing/assignment.h"

// Which headers cross the gateway, in each direction.
namespace drover::gateway {

// The client's X-Request-Id if it is short and printable, else a new UUID.
class RequestId {
 public:
  RequestId(const net::Head& request, Random& random);
  std::string_view text() const {
    return given_.empty() ? std::string_view(made_.data(), made_.size()) : given_;
  }

 private:
  std::string_view given_;
  std::array<char, 36> made_{};
};

// From `Authorization: Bearer` or, as Anthropic's clients send it, `X-Api-Key`.
std::string_view presented_key(const net::Head& request);

struct Forward {
  std::string_view path;  // Ours, never the client's spelling, so no other route can be reached.
  std::string_view host;
  std::string_view request_id;
  std::size_t body_size = 0;
  bool hide_client_key = false;
  std::string_view engine_key;  // Sent in its place, if there is one.
  bool uncompressed = false;    // The response has to be read.
  const routing::Directions* directions = nullptr;
};

std::string engine_request_head(const net::Head& request, const Forward& forward);

// Without the start line and the framing.
std::string client_header_lines(const net::Head& response, std::string_view request_id);

}  // namespace drover::gateway
