#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/loop.h"

namespace drover::sim {

// The simulated tokenizer cuts text every four bytes, and a token's id is those bytes.
inline constexpr std::size_t bytes_per_token = 4;

constexpr std::size_t divide_up(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

std::vector<std::uint32_t> token_ids(std::string_view text);

// Stands for a block of tokens together with all that came before it.
using BlockHash = std::uint64_t;

// One for each full block. Prompts with different salts share none.
std::vector<BlockHash> hash_blocks(std::string_view prompt, std::size_t block_size,
                                   std::string_view salt);

// A fixed number of blocks. Those that no sequence holds keep their content until they are needed,
// and the one released longest ago goes first.
class KvCache {
 public:
  // What one sequence holds: the blocks of its first `shared` hashes, and `own` more.
  struct Hold {
    std::size_t shared = 0;
    std::size_t own = 0;
  };

  struct Observer {
    std::function<void(BlockHash)> evicted;
    std::function<void()> cleared;
  };

  explicit KvCache(std::size_t capacity) : capacity_(capacity) {}

  // Holds `blocks` in all, reusing the longest cached run of `prefix`. Nothing if they do not fit.
  std::optional<Hold> acquire(std::span<const BlockHash> prefix, std::size_t blocks);

  // Lets others find the blocks of a prompt that has been computed. Gives the place of the
  // first that was not cached yet.
  std::size_t publish(std::span<const BlockHash> prompt, Hold& hold);

  // The tail is queued for eviction first, since a block is useless without those before it.
  void release(std::span<const BlockHash> prompt, Hold hold);

  // Forgets every block that is not held.
  void clear();

  void observe(Observer observer) { observer_ = std::move(observer); }

  // The share that is held. As in vLLM, blocks that are merely cached count as free.
  double usage() const { return static_cast<double>(held_) / static_cast<double>(capacity_); }

 private:
  struct Block : IntrusiveHook {
    BlockHash hash = 0;
    std::size_t holders = 0;
  };

  void pin(BlockHash hash);
  void evict_down_to(std::size_t count, bool one_by_one);

  Observer observer_;
  std::size_t capacity_;
  std::size_t held_ = 0;
  std::size_t idle_count_ = 0;
  IntrusiveList<Block> idle_;
  std::unordered_map<BlockHash, Block> blocks_;
};

}  // namespace drover::sim
