#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "routing/kv_index.h"

namespace drover::discovery {

// An engine's own name for a block. It serves only to find parents and to remove.
using EngineHash = std::uint64_t;

struct KvEvent {
  enum class Kind : std::uint8_t { stored, removed, cleared, unknown };

  // What sets a block apart besides its tokens and adapter: a cache salt, or an image's digest.
  struct Salt {
    std::size_t block = 0;
    std::string bytes;
  };

  Kind kind = Kind::unknown;
  std::vector<EngineHash> hashes;
  routing::KvIndex::Medium medium = routing::KvIndex::Medium::gpu;
  std::uint32_t group = 0;

  // Of stored blocks alone.
  std::optional<EngineHash> parent;
  std::vector<std::uint32_t> tokens;
  std::uint32_t block_size = 0;
  std::string adapter;
  std::vector<Salt> salts;     // In the order of their blocks.
  bool whole_prefixes = true;  // False for a group that keeps only a window, or a state.
};

// What an engine did to its cache in one step.
struct KvBatch {
  static constexpr std::size_t most_values = 2'000'000;
  static constexpr std::size_t most_events = 200'000;

  std::vector<KvEvent> events;
  std::uint32_t rank = 0;
};

// Reads vLLM's and SGLang's MessagePack, with events as arrays or as maps.
Result<KvBatch> decode_kv_batch(std::string_view payload);

}  // namespace drover::discovery
