#include "routing/kv_index.h"

#include <algorithm>
#include <array>
#include <utility>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/loop.h"
#include "routing/prompt.h"

namespace drover::routing {
namespace {

constexpr std::size_t most_expected_keys = 8192;

// Expected prompts are noted at these lengths, which grow by an eighth.
constexpr auto checkpoints = [] {
  std::array<std::uint32_t, 80> lengths{};
  std::uint32_t length = 0;
  for (std::uint32_t& next : lengths) next = length += std::max(16U, length / 128 * 16);
  return lengths;
}();
static_assert(checkpoints.back() > TokenPrompt::most_keys);

constexpr PrefixKey next_key(PrefixKey key, std::uint32_t token) {
  key = (key + token + 1) * 0x9E3779B97F4A7C15;
  return key ^ (key >> 32U);
}

// The first of `from` to `limit` that `has` is false for, given that it is false from there on.
// Steps double and then halve, so a short run costs few calls.
std::uint32_t end_of_run(std::uint32_t from, std::uint32_t limit, const auto& has) {
  for (std::uint32_t step = 1; from < limit; step *= 2) {
    const std::uint32_t probe = from + std::min(step - 1, (limit - from) / 2);
    if (has(probe)) {
      from = probe + 1;
    } else {
      limit = probe;
    }
    step = std::min(step, limit);
  }
  return from;
}

}  // namespace

PrefixKey first_key(std::string_view adapter) { return hash_bytes(adapter); }

PrefixKey salted_key(PrefixKey key, std::string_view salt) {
  return combine_hashes(key, hash_bytes(salt));
}

PrefixKey extended_key(PrefixKey key, std::span<const std::uint32_t> tokens) {
  return std::ranges::fold_left(tokens, key, next_key);
}

TokenPrompt::TokenPrompt(std::span<const std::uint32_t> ids, std::string_view adapter,
                         std::string_view cache_salt)
    : size_(static_cast<std::uint32_t>(ids.size())), keys_(std::min(size_, most_keys)) {
  PrefixKey key = first_key(adapter);
  if (!cache_salt.empty()) key = salted_key(key, cache_salt);
  for (std::size_t i = 0; i < keys_.size(); ++i) keys_[i] = key = next_key(key, ids[i]);
}

struct KvIndex::Tables {
  struct Block {
    PrefixKey parent = 0;
    std::uint32_t children = 0;  // Those that are held.
    std::array<bool, 2> in{};    // By medium.

    bool held() const { return in[0] || in[1]; }
  };

  boost::unordered_flat_map<PrefixKey, Block> blocks;  // Those that are held, and the holes.
  boost::unordered_flat_map<PrefixKey, Instant> expected;
};

KvIndex::KvIndex(Duration expectation_ttl)
    : expectation_ttl_(expectation_ttl), tables_(std::make_unique<Tables>()) {}

KvIndex::~KvIndex() = default;

std::uint32_t KvIndex::match(const TokenPrompt& prompt) const {
  if (block_size_ == 0) return expected_beyond(prompt, 0);
  const auto limit = static_cast<std::uint32_t>(prompt.keys().size() / block_size_);
  const auto block = [&](std::uint32_t index) {
    const auto found = tables_->blocks.find(prompt.keys()[(index + 1) * block_size_ - 1]);
    return found == tables_->blocks.end() ? Tables::Block() : found->second;
  };
  const auto on_gpu = [&](std::uint32_t index) {
    return block(index).in[std::to_underlying(Medium::gpu)];
  };

  // Engines evict a prompt from its tail, so as a rule a block vouches for all before it.
  std::uint32_t held = 0;
  if (holes_ == 0) {
    held = end_of_run(0, limit, [&](std::uint32_t index) { return block(index).held(); });
  } else {
    while (held < limit && block(held).held()) ++held;
  }
  const std::uint32_t near = held == 0 || on_gpu(held - 1) ? held : end_of_run(0, held, on_gpu);
  const double weighted = (near + (held - near) * offloaded_weight) * block_size_;
  return std::max(static_cast<std::uint32_t>(weighted),
                  expected_beyond(prompt, held * block_size_));
}

// The prompt's expected length if that is more than `tokens`, and otherwise 0.
std::uint32_t KvIndex::expected_beyond(const TokenPrompt& prompt, std::uint32_t tokens) const {
  const auto& expected = tables_->expected;
  if (expected.empty()) return 0;
  const auto count_up_to = [](std::size_t length) {
    return static_cast<std::uint32_t>(std::ranges::upper_bound(checkpoints, length) -
                                      checkpoints.begin());
  };
  const std::uint32_t from = count_up_to(tokens);
  const std::uint32_t end =
      end_of_run(from, count_up_to(prompt.keys().size()), [&](std::uint32_t index) {
        const auto found = expected.find(prompt.keys()[checkpoints[index] - 1]);
        return found != expected.end() && found->second > now();
      });
  if (end == from) return 0;
  const std::uint32_t length = checkpoints[end - 1];
  return block_size_ == 0 ? length : length - length % block_size_;
}

void KvIndex::expect(const TokenPrompt& prompt, Instant now) {
  if (expectation_ttl_ <= Duration::zero()) return;
  auto& expected = tables_->expected;
  if (expected.size() + checkpoints.size() > most_expected_keys) {
    erase_if(expected, [&](const auto& entry) { return entry.second <= now; });
    if (expected.size() > most_expected_keys / 2) expected.clear();
  }
  for (const std::uint32_t length : checkpoints) {
    if (length > prompt.keys().size()) break;
    expected[prompt.keys()[length - 1]] = now + expectation_ttl_;
  }
}

void KvIndex::apply(std::span<const Change> changes, std::uint32_t block_size) {
  block_size_ = block_size;
  for (const Change& change : changes) {
    if (change.stored) {
      store(change);
    } else {
      remove(change);
    }
  }
}

void KvIndex::store(const Change& change) {
  const auto [entry, is_new] = tables_->blocks.try_emplace(change.key);
  const bool was_held = entry->second.held();
  entry->second.in[std::to_underlying(change.medium)] = true;
  if (was_held) return;
  if (!is_new) --holes_;
  entry->second.parent = change.parent;
  if (change.parent == 0) return;
  const auto [parent, is_hole] = tables_->blocks.try_emplace(change.parent);
  ++parent->second.children;
  if (is_hole) ++holes_;
}

void KvIndex::remove(const Change& change) {
  auto& blocks = tables_->blocks;
  const auto entry = blocks.find(change.key);
  if (entry == blocks.end()) return;
  Tables::Block& block = entry->second;
  if (!std::exchange(block.in[std::to_underlying(change.medium)], false) || block.held()) return;
  const PrefixKey parent_key = block.parent;
  if (block.children > 0) {
    ++holes_;
  } else {
    blocks.erase(entry);
  }
  if (parent_key == 0) return;
  const auto parent = blocks.find(parent_key);
  if (--parent->second.children > 0 || parent->second.held()) return;
  blocks.erase(parent);
  --holes_;
}

}  // namespace drover::routing
