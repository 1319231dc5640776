#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace drover::routing::plugins {

// A table of fixed size, keyed by hashes. A new key takes the place of the one that was written
// longest ago among the eight that share its set, so nothing is ever allocated or swept.
template <class Value>
class RecentTable {
 public:
  explicit RecentTable(std::size_t capacity) : slots_(std::bit_ceil(std::max(capacity, ways))) {}

  const Value* find(std::uint64_t key) const {
    const auto set = std::span(slots_).subspan(start_of(key), ways);
    const auto slot = std::ranges::find(set, key, &Slot::key);
    return slot == set.end() || slot->written == 0 ? nullptr : &slot->value;
  }

  Value& write(std::uint64_t key) {
    const auto set = std::span(slots_).subspan(start_of(key), ways);
    auto slot = std::ranges::find(set, key, &Slot::key);
    if (slot == set.end()) {
      slot = std::ranges::min_element(set, {}, &Slot::written);
      *slot = {.key = key};
    }
    slot->written = ++writes_;
    return slot->value;
  }

 private:
  static constexpr std::size_t ways = 8;

  struct Slot {
    std::uint64_t key = 0;
    std::uint64_t written = 0;
    Value value{};
  };

  std::size_t start_of(std::uint64_t key) const { return (key * ways) & (slots_.size() - 1); }

  std::vector<Slot> slots_;
  std::uint64_t writes_ = 0;
};

}  // namespace drover::routing::plugins
