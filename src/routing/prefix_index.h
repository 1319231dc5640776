#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "routing/prompt.h"

namespace drover::routing {

// A guess at what one engine has in its prefix cache, from the prompts that were sent there.
//
// It imitates an LRU without a list. A clock advances as tokens enter the cache; each block carries
// the time of its last use, and counts as evicted once it is a whole cache old. Blocks sit in sets
// of one cache line, so that a look-up or an update touches memory once.
class PrefixIndex {
 public:
  static constexpr std::uint32_t default_capacity = 500'000;
  static constexpr std::uint32_t largest_capacity = 16'000'000;  // Takes 4 MiB.

  // In tokens. Changing the table's size forgets everything.
  void set_capacity(std::uint64_t tokens);

  // How many tokens at the start of the prompt are cached. `model` keeps models' blocks apart.
  std::uint32_t match(const Prompt& prompt, std::uint64_t model) const;

  // Whether `match` would give more than `tokens`, at the cost of one look-up.
  bool exceeds(const Prompt& prompt, std::uint64_t model, double tokens) const;

  // Has their memory fetched all at once, rather than one miss after another.
  void prefetch(std::span<const Prompt::Block> blocks, std::uint64_t model) const;

  void insert(const Prompt& prompt, std::uint64_t model);
  void clear() {
    sets_ = std::vector<Set>();
    held_ = 0;
  }

  // About how many tokens it stands for.
  std::uint32_t held_tokens() const { return held_; }

 private:
  static constexpr std::size_t ways = 8;
  struct alignas(64) Set {
    std::array<std::uint32_t, ways> tags{};  // 0 for an unused way.
    std::array<std::uint32_t, ways> used_at{};
  };

  std::size_t set_index(std::uint64_t hash) const { return hash & (sets_.size() - 1); }
  static std::size_t way_of(const Set& set, std::uint64_t hash);
  std::uint32_t age_of(const Set& set, std::size_t way) const;
  bool holds(std::uint64_t hash) const;
  void touch(std::uint64_t hash, std::uint32_t tokens);

  std::vector<Set> sets_;  // Allocated by the first insert, so an unused endpoint costs nothing.
  std::uint32_t capacity_ = default_capacity;
  std::uint32_t held_ = 0;
  std::uint32_t clock_ = 0;  // Wraps, which is harmless: only differences are used.
};

}  // namespace drover::routing
