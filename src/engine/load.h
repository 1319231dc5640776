#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace drover::engine {

// What an engine says of itself, summed over its data-parallel ranks.
struct Load {
  std::uint32_t waiting = 0;
  std::uint32_t running = 0;
  double cache_use = 0;            // The share of the KV cache that running requests hold.
  std::uint64_t cache_tokens = 0;  // Its size; 0 if the engine does not say.

  bool operator==(const Load&) const = default;
};

// Reads a Prometheus page of vLLM, SGLang, llama.cpp or TensorRT-LLM, which it tells apart by their
// names. Only the few lines needed are parsed. Nothing if the page has no request counts.
std::optional<Load> parse_load(std::string_view page);

}  // namespace drover::engine
