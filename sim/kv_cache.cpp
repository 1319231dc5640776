#include "sim/kv_cache.h"

#include <algorithm>
#include <ranges>

#include <xxhash.h>

namespace drover::sim {

std::vector<std::uint32_t> token_ids(std::string_view text) {
  std::vector<std::uint32_t> ids(divide_up(text.size(), bytes_per_token));
  std::ranges::copy(std::as_bytes(std::span(text)), std::as_writable_bytes(std::span(ids)).begin());
  return ids;
}

std::vector<BlockHash> hash_blocks(std::string_view prompt, std::size_t block_size,
                                   std::string_view salt) {
  const std::size_t bytes = block_size * bytes_per_token;
  std::vector<BlockHash> hashes(prompt.size() / bytes);
  BlockHash previous = XXH3_64bits(salt.data(), salt.size());
  for (BlockHash& hash : hashes) {
    hash = previous = XXH3_64bits_withSeed(prompt.data(), bytes, previous);
    prompt.remove_prefix(bytes);
  }
  return hashes;
}

std::optional<KvCache::Hold> KvCache::acquire(std::span<const BlockHash> prefix,
                                              std::size_t blocks) {
  std::size_t hits = 0;
  std::size_t held_by_others = 0;
  for (const BlockHash hash : prefix) {
    const auto found = blocks_.find(hash);
    if (found == blocks_.end()) break;
    ++hits;
    if (found->second.holders > 0) ++held_by_others;
  }
  if (held_ + blocks - held_by_others > capacity_) return std::nullopt;

  for (const BlockHash hash : prefix.first(hits)) pin(hash);
  held_ += blocks - hits;
  evict_down_to(capacity_ - held_, true);
  return Hold{.shared = hits, .own = blocks - hits};
}

std::size_t KvCache::publish(std::span<const BlockHash> prompt, Hold& hold) {
  std::size_t known = hold.shared;
  while (known < prompt.size() && blocks_.contains(prompt[known])) ++known;
  for (const BlockHash hash : prompt.subspan(hold.shared)) {
    --hold.own;
    --held_;
    ++hold.shared;
    pin(hash);
  }
  return known;
}

void KvCache::release(std::span<const BlockHash> prompt, Hold hold) {
  held_ -= hold.own;
  for (const BlockHash hash : prompt.first(hold.shared) | std::views::reverse) {
    Block& block = blocks_.at(hash);
    if (--block.holders > 0) continue;
    --held_;
    ++idle_count_;
    idle_.push_back(block);
  }
}

void KvCache::clear() {
  evict_down_to(0, false);
  if (observer_.cleared) observer_.cleared();
}

void KvCache::pin(BlockHash hash) {
  Block& block = blocks_[hash];
  block.hash = hash;
  if (block.holders++ > 0) return;
  ++held_;
  if (!block.is_linked()) return;
  block.unlink();
  --idle_count_;
}

void KvCache::evict_down_to(std::size_t count, bool one_by_one) {
  for (; idle_count_ > count; --idle_count_) {
    const BlockHash oldest = idle_.front().hash;
    blocks_.erase(oldest);
    if (one_by_one && observer_.evicted) observer_.evicted(oldest);
  }
}

}  // namespace drover::sim
