#pragma once

#include <cstddef>
#include <string_view>

namespace drover::net {

// Up to and including the blank line, or 0. A bare LF ends it too, for the parser to refuse.
// The first `searched` bytes are known to have no such line.
inline std::size_t head_length(std::string_view text, std::size_t searched) {
  for (std::size_t at = text.find('\n', searched); at != std::string_view::npos;
       at = text.find('\n', at + 1)) {
    const std::string_view before = text.substr(0, at);
    if (before.ends_with("\n\r") || before.ends_with('\n')) return at + 1;
  }
  return 0;
}

}  // namespace drover::net
