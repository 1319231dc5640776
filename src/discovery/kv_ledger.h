#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "discovery/kv_batch.h"
#include "routing/kv_index.h"

namespace drover::discovery {

// Turns one engine's events, which name blocks by its hashes, into changes to a KvIndex, which
// knows them by our keys. Being apart from the index, it does its work outside the Balancer's lock.
class KvLedger {
 public:
  static constexpr std::size_t most_blocks = 850'000;

  enum class Outcome : std::uint8_t {
    applied,
    unknown_parent,
    unknown_block,
    other_group,
    odd_size,  // The tokens do not fill the blocks, or the block size differs from before.
    full,
  };
  using Changes = std::vector<routing::KvIndex::Change>;

  // `from_empty` says that the engine holds nothing at this point.
  explicit KvLedger(bool from_empty = false, std::size_t limit = most_blocks)
      : complete_(from_empty), limit_(limit) {}

  Outcome store(const KvEvent& event, Changes& changes);
  Outcome remove(const KvEvent& event, Changes& changes);

  // Whether it knows of every block. One that has missed some does again after the engine has
  // evicted a whole cache's worth of known blocks, and has not mentioned an unknown one meanwhile.
  bool complete() const { return complete_ && (group_ || !saw_other_group_); }

  std::size_t size() const { return blocks_.size(); }
  std::uint32_t block_size() const { return block_size_; }

 private:
  using Medium = routing::KvIndex::Medium;
  struct Block {
    routing::PrefixKey key = 0;
    // By medium. Requests that compute a block at the same time each store and remove a copy.
    std::array<std::uint32_t, 2> copies{};
  };

  Outcome store_known(const KvEvent& event, Changes& changes);
  Outcome missed(const KvEvent& event, Outcome why);

  bool complete_;
  std::size_t limit_;
  std::size_t clean_evictions_ = 0;
  std::uint32_t block_size_ = 0;
  std::optional<std::uint32_t> group_;  // The first that keeps whole prefixes.
  bool saw_other_group_ = false;
  boost::unordered_flat_map<EngineHash, Block> blocks_;
};

}  // namespace drover::discovery
