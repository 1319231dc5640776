#include "replay/pooled_cache.h"

#include <algorithm>

#include <xxhash.h>

namespace drover::replay {

std::size_t PooledCache::serve(const TraceRequest& request) {
  std::list<Block> prompt;
  std::size_t left = request.input_tokens;
  std::size_t hits = 0;
  std::uint64_t key = 0;
  for (const std::uint64_t id : request.blocks) {
    key = XXH3_64bits_withSeed(&id, sizeof id, key);
    const auto [place, is_new] = by_key_.try_emplace(key);
    if (is_new) {
      place->second = prompt.insert(prompt.end(), {key, 0});
    } else {
      prompt.splice(prompt.end(), newest_first_, place->second);
    }
    // A block outlives those after it, so whatever is found is part of an unbroken prefix.
    Block& block = *place->second;
    const std::size_t wanted = std::min(left, block_tokens_);
    const std::size_t found = std::min(wanted, block.tokens);
    hits += found;
    block.tokens += wanted - found;
    held_tokens_ += wanted - found;
    left -= wanted;
  }
  newest_first_.splice(newest_first_.begin(), prompt);
  while (held_tokens_ > capacity_tokens_) {
    held_tokens_ -= newest_first_.back().tokens;
    by_key_.erase(newest_first_.back().key);
    newest_first_.pop_back();
  }
  return hits;
}

}  // namespace drover::replay
