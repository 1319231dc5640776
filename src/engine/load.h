#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace drover::engine {

// The LoRA adapters that have requests on an engine. Idle ones may be loaded too, unlisted.
struct Adapters {
  static constexpr std::size_t most_names = 256;

  std::uint32_t slots = 0;         // How many can run at once.
  std::vector<std::string> names;  // Each once: the running ones, then those that only wait.
  std::size_t running = 0;

  bool operator==(const Adapters&) const = default;
};

// What an engine says of itself, summed over its data-parallel ranks.
struct Load {
  std::uint32_t waiting = 0;
  std::uint32_t running = 0;
  double cache_use = 0;            // The share of the KV cache that running requests hold.
  std::uint64_t cache_tokens = 0;  // Its size; 0 if the engine does not say.
  std::uint32_t block_size = 0;    // In tokens; likewise.
  std::shared_ptr<const Adapters> adapters;  // Null if the engine says nothing of LoRA.
  std::optional<std::uint64_t> finished;     // Requests that have ended since it started.

  bool operator==(const Load& other) const {
    const bool same_adapters =
        adapters && other.adapters ? *adapters == *other.adapters : adapters == other.adapters;
    return waiting == other.waiting && running == other.running && cache_use == other.cache_use &&
           cache_tokens == other.cache_tokens && block_size == other.block_size &&
           finished == other.finished && same_adapters;
  }
};

}  // namespace drover::engine
