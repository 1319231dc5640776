#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/error.h"

// Traces in Mooncake's format: one JSON object a line, with `timestamp` in milliseconds,
// `input_length` and `output_length` in tokens, and `hash_ids`, which name the prompt's blocks.
namespace drover::replay {

inline constexpr std::size_t mooncake_block_tokens = 512;
inline constexpr std::size_t bytes_per_token = 4;
inline constexpr std::size_t max_request_tokens = 16U << 20U;
inline constexpr std::size_t max_trace_bytes = 1U << 30U;

struct TraceRequest {
  Duration arrival{};  // After the trace's first request.
  std::size_t input_tokens = 0;
  std::size_t output_tokens = 0;
  std::vector<std::uint64_t> blocks;  // Equal ids stand for equal text.
  std::size_t line = 0;
};

struct Trace {
  std::vector<TraceRequest> requests;  // By arrival, and then by line. Never empty.
  std::size_t block_tokens = mooncake_block_tokens;
};

// Each request comes back with exactly the blocks that its length needs: one spare id is dropped,
// and missing ones are made up so that no other request shares them. Errors name the line.
Result<Trace> parse_trace(std::string_view text, std::size_t block_tokens = mooncake_block_tokens);
Result<Trace> read_trace(const std::filesystem::path& path,
                         std::size_t block_tokens = mooncake_block_tokens);

// Makes blocks, and with them prompts, `factor` times as long. What prompts share stays the same.
void scale_prompts(Trace& trace, double factor);

// Makes answers `factor` times as long, rounding up, and then at most `most` tokens.
void scale_answers(Trace& trace, double factor, std::size_t most);

// Makes requests arrive `factor` times as fast. Fails if they would then take over a year.
Result<> speed_up(Trace& trace, double factor);

// Prompt tokens a second, from the first arrival to the last. Nothing if those are the same.
std::optional<double> prompt_rate(const Trace& trace);

// Appends `input_tokens` common words of three letters, each after a space. That is one token a
// word for drover-sim and for most tokenizers, and needs no escaping in JSON.
void append_prompt(std::string& text, const TraceRequest& request, std::size_t block_tokens);

}  // namespace drover::replay
