#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace drover::discovery {

using TokenIds = std::vector<std::uint32_t>;

// What a request's body says of its place in a prefix cache.
struct GivenTokens {
  TokenIds ids;  // Empty unless its `prompt`, or the first of several, is a list of ids.
  std::string cache_salt;
};
Result<GivenTokens> read_given_tokens(std::string_view body);

// From a `/render` route's answer. Empty for a prompt with media, which its ids do not tell apart.
Result<TokenIds> read_rendered_tokens(std::string_view answer);

}  // namespace drover::discovery
