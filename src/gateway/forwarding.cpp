#include "gateway/forwarding.h"

#include <algorithm>

#include "base/text.h"

namespace drover::gateway {
namespace {

constexpr std::string_view id_header = "X-Request-Id";
constexpr std::size_t longest_request_id = 128;

template <std::size_t size>
bool is_one_of(std::string_view name, const std::array<std::string_view, size>& names) {
  return std::ranges::any_of(names, [&](auto other) { return equals_ignoring_case(name, other); });
}

constexpr std::array<std::string_view, 4> never_forwarded{"host", "expect", id_header,
                                                          routing::explain_header};
constexpr std::array<std::string_view, 2> never_returned{id_header, routing::explanation_header};
constexpr std::array<std::string_view, 2> key_headers{"authorization", "x-api-key"};

// For text that a parser has checked already.
void append_checked(std::string& lines, std::string_view name, std::string_view value) {
  lines.append(name).append(": ").append(value).append("\r\n");
}

}  // namespace

RequestId::RequestId(const net::Head& request, Random& random) : given_(request.get(id_header)) {
  if (!given_.empty() && given_.size() <= longest_request_id &&
      std::ranges::all_of(given_, [](char c) { return c >= ' ' && c <= '~'; })) {
    return;
  }
  given_ = {};
  constexpr std::string_view shape = "xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx";
  constexpr std::string_view digits = "0123456789abcdef";
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < shape.size(); ++i, bits >>= 4U) {
    if (i % 16 == 0) bits = random();
    made_[i] = shape[i] == 'x' ? digits[bits & 15U] : shape[i];
  }
}

std::string_view presented_key(const net::Head& request) {
  const auto parts = cut(request.get("authorization"), " ");
  if (parts && equals_ignoring_case(parts->first, "bearer")) return trim(parts->second);
  return request.get("x-api-key");
}

std::string engine_request_head(const net::Head& request, const Forward& forward) {
  std::string head;
  head.reserve(512);
  head.append("POST ").append(forward.path).append(request.target.substr(request.path().size()));
  head.append(" HTTP/1.1\r\n");
  append_checked(head, "Host", forward.host);
  const bool hide_key = forward.hide_client_key || !forward.engine_key.empty();
  for (const auto& [name, value] : request.headers) {
    if (request.is_hop_by_hop(name) || is_one_of(name, never_forwarded) ||
        routing::is_routing_header(name) ||
        (forward.uncompressed && equals_ignoring_case(name, "accept-encoding"))) {
      continue;
    }
    if (!hide_key || !is_one_of(name, key_headers)) append_checked(head, name, value);
  }
  if (!forward.engine_key.empty()) {
    net::append_header(head, "Authorization", fmt::format("Bearer {}", forward.engine_key));
  }
  if (const auto& prefiller = forward.directions->prefiller)
    append_checked(head, "x-prefiller-host-port", prefiller->address());
  if (const auto& encoder = forward.directions->encoder)
    append_checked(head, "x-encoder-hosts-ports", encoder->address());
  append_checked(head, id_header, forward.request_id);
  append_checked(head, "Content-Length", fmt::format_int(forward.body_size).c_str());
  head.append("\r\n");
  return head;
}

std::string client_header_lines(const net::Head& response, std::string_view request_id) {
  std::string lines;
  lines.reserve(256);
  for (const auto& [name, value] : response.headers) {
    if (response.is_hop_by_hop(name) || is_one_of(name, never_returned)) continue;
    append_checked(lines, name, value);
  }
  append_checked(lines, id_header, request_id);
  return lines;
}

}  // namespace drover::gateway
