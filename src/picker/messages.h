#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "net/head.h"
#include "picker/options.h"

// Reads what Envoy sends. Every view points into the bytes that were read.
namespace drover::picker {

inline constexpr std::string_view balancer_namespace = "envoy.lb";

struct BodyModes {
  BodyMode request = BodyMode::none;
  BodyMode response = BodyMode::none;

  bool operator==(const BodyModes&) const = default;
};

// The part of an HTTP exchange that a message is about. The values are its field's number in a
// ProcessingResponse, which is one less than in a ProcessingRequest.
enum class Part : std::uint8_t {
  request_headers = 1,
  response_headers,
  request_body,
  response_body,
  request_trailers,
  response_trailers,
};

// A ProcessingRequest.
struct Message {
  Part part = Part::request_headers;
  std::string_view content;  // A piece of the body, or else for `read_headers`.
  bool end_of_stream = false;
  bool observed_only = false;  // Envoy wants no reply.
  std::optional<BodyModes> modes;
  std::string_view subset;  // For `read_subset`. Empty if there is no hint.
  std::string_view served_by;
};

Result<Message> read_message(std::string_view bytes);

// Replaces what `headers` holds.
Result<> read_headers(std::string_view content, std::vector<net::Header>& headers);

// From a list, or from one string with commas. Nothing for a value of any other kind.
std::optional<std::vector<std::string_view>> read_subset(std::string_view hint);

}  // namespace drover::picker
