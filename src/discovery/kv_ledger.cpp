#include "discovery/kv_ledger.h"

#include <span>
#include <utility>

namespace drover::discovery {

KvLedger::Outcome KvLedger::store(const KvEvent& event, Changes& changes) {
  if (!event.whole_prefixes || group_.value_or(event.group) != event.group) {
    saw_other_group_ = true;
    return Outcome::other_group;
  }
  group_ = event.group;
  if (event.tokens.empty()) return store_known(event, changes);
  const std::size_t size = block_size_ == 0 ? event.block_size : block_size_;
  if (event.block_size != size || event.tokens.size() != event.hashes.size() * size) {
    return missed(event, Outcome::odd_size);
  }
  block_size_ = event.block_size;
  if (blocks_.size() + event.hashes.size() > limit_) return missed(event, Outcome::full);

  routing::PrefixKey parent = 0;
  if (event.parent) {
    const auto found = blocks_.find(*event.parent);
    if (found == blocks_.end()) return missed(event, Outcome::unknown_parent);
    parent = found->second.key;
  }
  auto salt = event.salts.begin();
  for (std::size_t i = 0; i < event.hashes.size(); ++i) {
    routing::PrefixKey key = parent == 0 ? routing::first_key(event.adapter) : parent;
    for (; salt != event.salts.end() && salt->block == i; ++salt) {
      key = routing::salted_key(key, salt->bytes);
    }
    key = routing::extended_key(key, std::span(event.tokens).subspan(i * size, size));
    Block& block = blocks_.try_emplace(event.hashes[i], Block{key}).first->second;
    if (block.copies[std::to_underlying(event.medium)]++ == 0) {
      changes.emplace_back(block.key, parent, event.medium, true);
    }
    parent = block.key;
  }
  return Outcome::applied;
}

// Offloading copies blocks to another medium, and may name them without their tokens.
KvLedger::Outcome KvLedger::store_known(const KvEvent& event, Changes& changes) {
  Outcome outcome = Outcome::applied;
  for (const EngineHash hash : event.hashes) {
    const auto found = blocks_.find(hash);
    if (found == blocks_.end()) {
      outcome = missed(event, Outcome::unknown_block);
    } else if (found->second.copies[std::to_underlying(event.medium)]++ == 0) {
      changes.emplace_back(found->second.key, 0, event.medium, true);
    }
  }
  return outcome;
}

KvLedger::Outcome KvLedger::remove(const KvEvent& event, Changes& changes) {
  if (group_.value_or(event.group) != event.group) return Outcome::other_group;
  const std::size_t medium = std::to_underlying(event.medium);
  Outcome outcome = Outcome::applied;
  for (const EngineHash hash : event.hashes) {
    const auto found = blocks_.find(hash);
    if (found == blocks_.end() || found->second.copies[medium] == 0) {
      outcome = Outcome::unknown_block;
      if (event.medium == Medium::gpu) clean_evictions_ = 0;
      continue;
    }
    Block& block = found->second;
    if (--block.copies[medium] > 0) continue;
    changes.emplace_back(block.key, 0, event.medium, false);
    if (block.copies[1 - medium] == 0) blocks_.erase(found);
    if (event.medium == Medium::gpu && ++clean_evictions_ > blocks_.size()) complete_ = true;
  }
  return outcome;
}

KvLedger::Outcome KvLedger::missed(const KvEvent& event, Outcome why) {
  if (event.medium == Medium::gpu) {
    complete_ = false;
    clean_evictions_ = 0;
  }
  return why;
}

}  // namespace drover::discovery
