#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace drover::engine {

inline constexpr std::size_t longest_model_name = 512;
inline constexpr std::size_t most_models_per_engine = 4096;

// An entry of an engine's /v1/models, without what would reveal its file system.
struct Model {
  std::string id;
  std::string owned_by;
  std::string parent;              // The base model, for an adapter.
  std::int64_t max_model_len = 0;  // 0 if the engine does not say.

  bool operator==(const Model&) const = default;
};

// Sorted by id, each once. llama.cpp's aliases count as models, since it answers to them.
Result<std::vector<Model>> parse_models(std::string_view body);

}  // namespace drover::engine
