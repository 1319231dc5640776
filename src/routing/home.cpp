#include "routing/home.h"

#include <algorithm>

namespace drover::routing {

std::optional<std::uint64_t> conversation_key(const Prompt& prompt, std::uint32_t common) {
  const auto blocks = prompt.blocks();
  if (blocks.empty()) return std::nullopt;
  auto own =
      std::ranges::upper_bound(blocks, std::max(common, trivial_prefix), {}, &Prompt::Block::end);
  if (own == blocks.end()) --own;
  // The block in which a chat's first message ends is different in its second turn.
  const Prompt::Block& opening = prompt.opening();
  return opening.end > common && opening.end <= own->end ? opening.hash : own->hash;
}

}  // namespace drover::routing
