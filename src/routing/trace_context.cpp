#include "routing/trace_context.h"

#include <algorithm>

#include "base/text.h"

namespace drover::routing {
namespace {

bool is_traceparent(const net::Header& header) {
  return equals_ignoring_case(header.name, "traceparent");
}

bool fits_shape(char shape, char c) {
  return shape == '-' ? c == '-' : is_digit(c) || (c >= 'a' && c <= 'f');
}

bool is_all_zeros(std::string_view digits) {
  return digits.find_first_not_of('0') == std::string_view::npos;
}

std::string_view trace_id_of(std::string_view value) {
  constexpr std::string_view shape = "vv-tttttttttttttttttttttttttttttttt-pppppppppppppppp-ff";
  if (!std::ranges::equal(shape, value.substr(0, shape.size()), fits_shape)) return {};
  // Only a later version may have more fields.
  const std::string_view rest = value.substr(shape.size());
  if (value.starts_with("ff") || (!rest.empty() && (value.starts_with("00") || rest[0] != '-')))
    return {};
  const std::string_view trace = value.substr(3, 32);
  return is_all_zeros(trace) || is_all_zeros(value.substr(36, 16)) ? std::string_view() : trace;
}

}  // namespace

std::string_view trace_id_in(std::span<const net::Header> headers) {
  if (std::ranges::count_if(headers, is_traceparent) != 1) return {};
  return trace_id_of(std::ranges::find_if(headers, is_traceparent)->value);
}

void copy_trace_context(std::span<const net::Header> from, net::Headers& to) {
  if (trace_id_in(from).empty()) return;
  for (const net::Header& header : from) {
    if (is_traceparent(header) || equals_ignoring_case(header.name, "tracestate"))
      to.emplace_back(header.name, header.value);
  }
}

}  // namespace drover::routing
