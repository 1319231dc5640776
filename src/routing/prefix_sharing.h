#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>

#include "routing/prompt.h"

// What the router knows of prompts across endpoints.
namespace drover::routing {

// Finds the prefixes from which many prompts branch off, such as system prompts. It keeps the
// frequent among an endless stream in 32 KiB: a newcomer wears down the count that is in its place.
class CommonPrefixes {
 public:
  // The prompt was known as far as `known` tokens, and new from there.
  void note_branch(const Prompt& prompt, std::uint64_t model, std::uint32_t known);

  // The length in tokens of the longest prefix with at least that many branches.
  std::uint32_t length(const Prompt& prompt, std::uint64_t model, std::uint32_t branches) const;

 private:
  struct Slot {
    std::uint32_t tag = 0;
    std::uint32_t count = 0;
  };
  std::array<Slot, 4096> slots_;
};

// Where each block of a prompt was last sent, so that a large pool need not be searched. These are
// hints: an entry may be overwritten, or name an endpoint that has since evicted the block.
class RecentHolders {
 public:
  using Holder = std::uint32_t;  // Never 0.
  using Found = std::array<Holder, 6>;

  static Holder holder_of(std::uint64_t address_hash) {
    return static_cast<Holder>(address_hash) | 1U;
  }

  // 32 KiB for each endpoint, and 32 MiB at most. Growing forgets everything.
  void reserve(std::size_t endpoints);

  // Those of the longest prefixes first, and then zeros.
  Found find(const Prompt& prompt, std::uint64_t model) const;
  void insert(const Prompt& prompt, std::uint64_t model, Holder holder);

 private:
  struct Entry {
    std::uint32_t tag = 0;
    std::array<Holder, 3> holders{};  // The latest first.
  };
  std::size_t index_of(std::uint64_t hash) const { return hash & (entries_.size() - 1); }

  // From calloc, whose pages are zeroed as they are touched and not all under the lock.
  std::unique_ptr<void, void (*)(void*)> memory_{nullptr, std::free};
  std::span<Entry> entries_;
};

}  // namespace drover::routing
