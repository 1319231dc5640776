#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// The files in which the PEFT library saves an adapter. What is wrong with their content has the
// cause `malformed`.
namespace drover::engine {

inline constexpr std::string_view peft_config_name = "adapter_config.json";
inline constexpr std::size_t longest_peft_config = 4U << 20U;

struct PeftConfig {
  std::uint32_t r = 0;
  std::uint32_t rank = 0;  // The highest of `r` and `rank_pattern`, which is what must fit.
  double alpha = 8;
  bool rslora = false;        // The scale is alpha / sqrt(r), and not alpha / r.
  bool has_patterns = false;  // Some modules have a rank or an alpha of their own.
  bool dora = false;
  bool saves_modules = false;  // It replaces whole modules too.

  bool operator==(const PeftConfig&) const = default;
};

// Takes a byte order mark, comments and trailing commas. Refuses other kinds of adapter than LoRA.
Result<PeftConfig> parse_peft_config(std::string_view text);

// The same config as plain JSON, if it has any of those three, on which engines fail.
std::optional<std::string> mended_peft_config(std::string_view text);

struct Tensor {
  std::string name;
  std::string dtype;  // Such as F32 or BF16.
  std::vector<std::uint64_t> shape;
  std::uint64_t offset = 0;  // From the start of the file.
  std::uint64_t bytes = 0;
};

// Reads the header of a .safetensors file, and checks that the file has the length that the header
// gives. It blocks.
Result<std::vector<Tensor>> read_safetensors_index(const std::filesystem::path& file);

}  // namespace drover::engine
