#include "routing/prefix_index.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>

namespace drover::routing {
namespace {

std::uint32_t tag_of(std::uint64_t hash) { return static_cast<std::uint32_t>(hash >> 32U) | 1U; }

// Half empty when the cache is full of the smallest whole blocks.
std::size_t sets_for(std::uint32_t capacity) {
  return std::bit_ceil(std::max(capacity / 256, 16U));
}

}  // namespace

void PrefixIndex::set_capacity(std::uint64_t tokens) {
  capacity_ = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(tokens, 1, largest_capacity));
  if (sets_.size() != sets_for(capacity_)) clear();
}

std::uint32_t PrefixIndex::age_of(const Set& set, std::size_t way) const {
  return set.tags[way] == 0 ? std::numeric_limits<std::uint32_t>::max() : clock_ - set.used_at[way];
}

// `ways` if it is not there. Every way is compared, since a branch for each could not be predicted.
std::size_t PrefixIndex::way_of(const Set& set, std::uint64_t hash) {
  unsigned found = 1U << ways;
#pragma GCC unroll 8
  for (std::size_t way = 0; way < ways; ++way)
    found |= static_cast<unsigned>(set.tags[way] == tag_of(hash)) << way;
  return std::countr_zero(found);
}

bool PrefixIndex::holds(std::uint64_t hash) const {
  const Set& set = sets_[set_index(hash)];
  const std::size_t way = way_of(set, hash);
  return way < ways && age_of(set, way) <= capacity_;
}

void PrefixIndex::prefetch(std::span<const Prompt::Block> blocks, std::uint64_t model) const {
  if (sets_.empty()) return;
  for (const Prompt::Block& block : blocks)
    __builtin_prefetch(&sets_[set_index(block.hash ^ model)]);
}

std::uint32_t PrefixIndex::match(const Prompt& prompt, std::uint64_t model) const {
  const auto blocks = prompt.blocks();
  const auto cached = [&](const Prompt::Block& block) { return holds(block.hash ^ model); };
  if (sets_.empty() || blocks.empty()) return 0;
  if (!cached(blocks.front())) return 0;
  // A block is never older than those after it, so the cached ones are all at the front.
  return std::prev(std::ranges::partition_point(blocks.subspan(1), cached))->end;
}

bool PrefixIndex::exceeds(const Prompt& prompt, std::uint64_t model, double tokens) const {
  const auto deciding = prompt.blocks_beyond(tokens);
  return !sets_.empty() && !deciding.empty() && holds(deciding.front().hash ^ model);
}

void PrefixIndex::touch(std::uint64_t hash, std::uint32_t tokens) {
  Set& set = sets_[set_index(hash)];
  std::size_t way = way_of(set, hash);
  const std::uint32_t age = way < ways ? std::min(age_of(set, way), capacity_) : capacity_;
  if (way == ways) {
    way = std::ranges::max(std::views::iota(0UZ, ways), {},
                           [&](std::size_t other) { return age_of(set, other); });
    set.tags[way] = tag_of(hash);
  }
  set.used_at[way] = clock_;
  // A new block ages the whole cache. One that is used again ages only the share that it overtakes.
  const auto aging = static_cast<std::uint32_t>(std::uint64_t{tokens} * age / capacity_);
  clock_ += aging;
  held_ = std::min(held_ + aging, capacity_);
}

void PrefixIndex::insert(const Prompt& prompt, std::uint64_t model) {
  if (sets_.empty()) sets_.resize(sets_for(capacity_));
  const auto blocks = prompt.blocks();
  prefetch(prompt.blocks(), model);
  // Tail first, so that the start of a prompt, which more requests share, is evicted last.
  for (std::size_t i = blocks.size(); i-- > 0;) {
    touch(blocks[i].hash ^ model, blocks[i].end - (i == 0 ? 0 : blocks[i - 1].end));
  }
}

}  // namespace drover::routing
