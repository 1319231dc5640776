#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "routing/prompt.h"

// Every conversation has a home endpoint, which routers agree on without talking to each other.
namespace drover::routing {

// A match this short is no reason to go anywhere.
inline constexpr std::uint32_t trivial_prefix = 128;

// The first thing that sets a conversation apart from others, and that every turn of it repeats.
// Its first `common` tokens are shared with many. Nothing for a prompt of a few words.
std::optional<std::uint64_t> conversation_key(const Prompt& prompt, std::uint32_t common);

// Rendezvous hashing: every router ranks the endpoints alike for a key, the lowest draw first, and
// an endpoint that leaves moves only its own keys.
inline std::uint64_t draw(std::uint64_t key, std::uint64_t address_hash) {
  const std::uint64_t mixed = (key ^ address_hash) * 0x9e3779b97f4a7c15U;
  return (mixed ^ (mixed >> 32U)) * 0xd6e8feb86659fd93U;
}

// Finds a key's home. Each endpoint wins in proportion to its weight.
class Home {
 public:
  explicit Home(std::uint64_t key) : key_(key) {}

  void offer(std::size_t place, std::uint64_t address_hash, double weight);
  std::size_t place() const { return place_; }

 private:
  std::uint64_t key_;
  double distance_ = std::numeric_limits<double>::infinity();
  std::size_t place_ = 0;
};

}  // namespace drover::routing
