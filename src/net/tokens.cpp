#include "net/tokens.h"

#include <cstdint>
#include <vector>

#include <fmt/ranges.h>
#include <openssl/rand.h>

#include "base/error.h"

namespace drover::net {

std::string unguessable_token(std::size_t bytes) {
  std::vector<unsigned char> drawn(bytes);
  ensure(RAND_bytes(drawn.data(), static_cast<int>(bytes)) == 1, "the system has random numbers");
  return fmt::format("{:02x}", fmt::join(drawn, ""));
}

std::string new_uuid(Random& random) {
  const std::uint64_t high = random();
  const std::uint64_t low = random();
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}", high >> 32U, (high >> 16U) & 0xFFFFU,
                     high & 0xFFFU, 0x8000U | (low >> 50U), low & 0xFFFF'FFFF'FFFFU);
}

}  // namespace drover::net
