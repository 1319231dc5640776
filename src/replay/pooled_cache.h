#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <unordered_map>

#include "replay/trace.h"

namespace drover::replay {

// One prefix cache that sees every request: the yardstick for a router, which has the same memory
// in pieces. The least recently used prompt goes first, from its tail.
class PooledCache {
 public:
  PooledCache(std::size_t capacity_tokens, std::size_t block_tokens)
      : capacity_tokens_(capacity_tokens), block_tokens_(block_tokens) {}

  // Keeps the request's prompt, and returns how many of its tokens were here already.
  std::size_t serve(const TraceRequest& request);

 private:
  struct Block {
    std::uint64_t key;  // Stands for the block and all that come before it.
    std::size_t tokens;
  };

  std::size_t capacity_tokens_;
  std::size_t block_tokens_;
  std::size_t held_tokens_ = 0;
  std::list<Block> newest_first_;
  std::unordered_map<std::uint64_t, std::list<Block>::iterator> by_key_;
};

}  // namespace drover::replay
