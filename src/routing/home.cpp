#include "routing/home.h"

#include <algorithm>
#include <cmath>

namespace drover::routing {
namespace {

// A shorter one has nothing worth caching, and taking turns spreads a few more evenly than a hash.
constexpr std::uint32_t shortest_homed_prompt = 32;

}  // namespace

std::optional<std::uint64_t> conversation_key(const Prompt& prompt, std::uint32_t common) {
  const auto blocks = prompt.blocks();
  if (blocks.empty() || prompt.tokens() < shortest_homed_prompt) return std::nullopt;
  const auto beyond = prompt.blocks_beyond(std::max(common, trivial_prefix));
  const Prompt::Block& own = beyond.empty() ? blocks.back() : beyond.front();
  // The block in which a chat's first message ends is different in its second turn.
  const Prompt::Block& opening = prompt.opening();
  return opening.end > common && opening.end <= own.end ? opening.hash : own.hash;
}

void Home::offer(std::size_t place, std::uint64_t address_hash, double weight) {
  const double share = static_cast<double>(draw(key_, address_hash) >> 11U) * 0x1p-53;
  if (share >= distance_ * weight) return;  // The logarithm is larger still.
  const double distance = -std::log1p(-share) / weight;
  if (distance >= distance_) return;
  distance_ = distance;
  place_ = place;
}

}  // namespace drover::routing
