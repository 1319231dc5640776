#include "local/addresses.h"

#include <fmt/format.h>

namespace drover::local {

std::optional<std::string> PodAddresses::take(const std::string& previous) {
  const std::string prefix = fmt::format("127.{}.", network_);
  if (previous.starts_with(prefix) && taken_.insert(previous).second) return previous;
  for (int tries = 0; tries <= UINT16_MAX; ++tries) {
    const unsigned number = next_++;
    const unsigned last = number % 256;
    if (last == 0 || last == 255) continue;  // Valid, but some programs and people doubt them.
    std::string address = fmt::format("{}{}.{}", prefix, number / 256, last);
    if (taken_.insert(address).second) return address;
  }
  return std::nullopt;
}

}  // namespace drover::local
