#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "net/address.h"

namespace drover::net {

struct Url {
  std::string scheme;  // In lower case.
  std::string user;
  std::string password;
  HostPort address;  // With the scheme's port if none was written.
  std::string path;  // Still encoded; may be empty.
  std::string query;

  // Errors never repeat the text, which may hold a password.
  static Result<Url> parse(std::string_view text);
};

// Escapes all but letters, digits and "-._~", for a path segment or a query value.
std::string percent_encode(std::string_view text);
Result<std::string> percent_decode(std::string_view text);

// The decoded value of `name` in "a=1&b=2".
std::optional<std::string> query_parameter(std::string_view query, std::string_view name);

}  // namespace drover::net
