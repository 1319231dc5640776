#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/clock.h"

namespace drover::routing {

// Stands for some tokens and all that came before them. It grows token by token, so it does not
// depend on where an engine's blocks end, and one prompt's keys serve every block size.
using PrefixKey = std::uint64_t;

// An engine has one base model, whatever it is called, so only an adapter's name counts.
PrefixKey first_key(std::string_view adapter);
PrefixKey salted_key(PrefixKey key, std::string_view salt);
PrefixKey extended_key(PrefixKey key, std::span<const std::uint32_t> tokens);

// A prompt's real token ids, as keys.
class TokenPrompt {
 public:
  static constexpr std::uint32_t most_keys = 1U << 18U;  // Later tokens match nothing.

  explicit TokenPrompt(std::span<const std::uint32_t> ids, std::string_view adapter = {},
                       std::string_view cache_salt = {});

  std::uint32_t size() const { return size_; }
  std::span<const PrefixKey> keys() const { return keys_; }  // One for each token.

 private:
  std::uint32_t size_;
  std::vector<PrefixKey> keys_;
};

// What one engine has in its prefix cache, from its KV events.
class KvIndex {
 public:
  enum class Medium : std::uint8_t { gpu, offloaded };
  static constexpr double offloaded_weight = 0.8;

  struct Change {
    PrefixKey key = 0;
    PrefixKey parent = 0;  // 0 for a prompt's first block. Ignored if the key is held already.
    Medium medium = Medium::gpu;
    bool stored = true;
  };

  // `expect` does nothing unless its entries have some time to live.
  explicit KvIndex(Duration expectation_ttl = {});
  ~KvIndex();

  // How many tokens at the start of the prompt are cached or expected, weighted by medium. It takes
  // two look-ups for a prompt that is not there, and about 2 log n for one that is.
  std::uint32_t match(const TokenPrompt& prompt) const;

  // Counts a prompt as cached from when it is sent, since its events come only once it is computed.
  void expect(const TokenPrompt& prompt, Instant now);

  // Whether it knows all that the engine holds. If not, `match` is only a lower bound.
  bool live() const { return live_; }
  void set_live(bool live) { live_ = live; }

  // Every call must give the same block size.
  void apply(std::span<const Change> changes, std::uint32_t block_size);

 private:
  struct Tables;

  void store(const Change& change);
  void remove(const Change& change);
  std::uint32_t expected_beyond(const TokenPrompt& prompt, std::uint32_t tokens) const;

  bool live_ = false;
  std::uint32_t block_size_ = 0;
  std::size_t holes_ = 0;  // Blocks that are gone while a child of theirs is not.
  Duration expectation_ttl_;
  std::unique_ptr<Tables> tables_;
};

}  // namespace drover::routing
