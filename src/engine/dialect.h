#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "engine/load.h"

namespace drover::engine {

// The series of a Prometheus page that carry one figure.
struct Gauge {
  enum class Meaning : std::uint8_t {
    waiting,
    running,
    finished,
    cache_use,
    cache_tokens,
    block_size,
    block_count,
    cache_shape,  // The two above, as labels.
    adapters,
  };

  // "name" or "name{label=value,...}", with or without quotes around the values.
  static Result<Gauge> parse(Meaning meaning, std::string_view spec);

  Meaning meaning;
  std::string name;
  std::vector<std::pair<std::string, std::string>> labels;  // A series must have them all.
  std::string block_size_label = "block_size";
  std::string block_count_label = "num_gpu_blocks";
};

// The names under which an engine reports its load.
class Dialect {
 public:
  explicit Dialect(std::vector<Gauge> gauges);

  // vLLM, SGLang, llama.cpp and TensorRT-LLM, alone or in Triton. Their names tell them apart.
  static const std::shared_ptr<const Dialect>& common();
  // Triton with any other backend.
  static const std::shared_ptr<const Dialect>& triton();

  const std::vector<Gauge>& gauges() const { return gauges_; }

  // Only the few lines needed are parsed. Nothing if the page has no request counts.
  std::optional<Load> read(std::string_view page) const;

 private:
  std::size_t slot_of(std::string_view text) const;

  std::vector<Gauge> gauges_;
  // Hashes of how the gauges' names start, which rule out most lines at little cost.
  std::bitset<4096> starts_;
  std::size_t start_length_ = 16;
};

}  // namespace drover::engine
