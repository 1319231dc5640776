#include "replay/trace.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include <boost/json.hpp>

#include "base/files.h"
#include "base/text.h"

namespace drover::replay {
namespace {

namespace json = boost::json;

constexpr std::string_view common_words =
    " the and for are but not you all any can had her was one our out"
    " day get has him his how man new now old see two way who boy did"
    " its let put say she too use may own off try ask big end far few"
    " got run set top yes yet air art bad bed box car cut eat eye job";
constexpr unsigned bits_per_word = 6;
static_assert(common_words.size() == bytes_per_token << bits_per_word);

constexpr double max_span_ms = 365.0 * 24 * 3600 * 1000;

// SplitMix64: different states give different numbers.
std::uint64_t next_random(std::uint64_t& state) {
  std::uint64_t bits = state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

void write_block(char* out, std::uint64_t id, std::size_t tokens) {
  constexpr std::size_t words_per_draw = 64 / bits_per_word;
  std::uint64_t state = next_random(id);
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < tokens; ++i, bits >>= bits_per_word) {
    if (i % words_per_draw == 0) bits = next_random(state);
    const std::size_t word = bits % (1U << bits_per_word);
    std::memcpy(out + i * bytes_per_token, &common_words[word * bytes_per_token], bytes_per_token);
  }
}

Result<double> number_field(const json::object& fields, std::string_view name) {
  const json::value* value = fields.if_contains(name);
  if (!value) return fail(Cause::malformed, "{} is missing", name);
  if (!value->is_number()) return fail(Cause::malformed, "{} must be a number", name);
  return value->to_number<double>();
}

Result<std::size_t> length_field(const json::object& fields, std::string_view name) {
  const Result<double> length = number_field(fields, name);
  if (!length) return Failure(length.error());
  if (*length < 0 || *length > max_request_tokens || *length != std::floor(*length)) {
    return fail(Cause::malformed, "{} must be a whole number from 0 to {}", name,
                max_request_tokens);
  }
  return static_cast<std::size_t>(*length);
}

Result<std::vector<std::uint64_t>> block_ids(const json::object& fields) {
  std::vector<std::uint64_t> ids;
  const json::value* list = fields.if_contains("hash_ids");
  if (!list || list->is_null()) return ids;
  if (!list->is_array()) return fail(Cause::malformed, "hash_ids must be a list");
  ids.reserve(list->get_array().size());
  for (const json::value& id : list->get_array()) {
    const auto whole = id.try_to_number<std::int64_t>();  // Takes 7.0 too.
    if (!whole && !id.is_uint64()) {
      return fail(Cause::malformed, "hash_ids must hold integers of at most 64 bits");
    }
    ids.push_back(whole ? static_cast<std::uint64_t>(*whole) : id.get_uint64());
  }
  return ids;
}

struct TraceLine {
  double timestamp_ms = 0;
  TraceRequest request;
};

Result<TraceLine> parse_line(std::string_view text, std::size_t number, std::size_t block_tokens) {
  boost::system::error_code error;
  const json::value value = json::parse(text, error);
  if (error) return fail(Cause::malformed, "expected one JSON object a line: {}", error.message());
  if (!value.is_object()) return fail(Cause::malformed, "expected one JSON object a line");
  const json::object& fields = value.get_object();

  const auto timestamp = number_field(fields, "timestamp");
  if (!timestamp) return Failure(timestamp.error());
  if (!std::isfinite(*timestamp)) return fail(Cause::malformed, "timestamp is out of range");
  const auto input = length_field(fields, "input_length");
  if (!input) return Failure(input.error());
  const auto output = length_field(fields, "output_length");
  if (!output) return Failure(output.error());
  auto blocks = block_ids(fields);
  if (!blocks) return Failure(blocks.error());

  // No server takes an empty prompt, and an empty answer has no first token.
  TraceRequest request{.input_tokens = std::max(*input, 1UZ),
                       .output_tokens = std::max(*output, 1UZ),
                       .blocks = std::move(*blocks),
                       .line = number};
  const std::size_t needed = (request.input_tokens + block_tokens - 1) / block_tokens;
  if (request.blocks.size() > needed + 1) {  // The trace's blocks are smaller than we were told.
    return fail(Cause::malformed, "{} hash_ids are too many for {} tokens in blocks of {}",
                request.blocks.size(), request.input_tokens, block_tokens);
  }
  std::uint64_t unshared = ~number;
  while (request.blocks.size() < needed) request.blocks.push_back(next_random(unshared));
  request.blocks.resize(needed);
  return TraceLine{*timestamp, std::move(request)};
}

}  // namespace

Result<Trace> parse_trace(std::string_view text, std::size_t block_tokens) {
  ensure(block_tokens > 0, "a block holds tokens");
  std::vector<TraceLine> lines;
  std::size_t number = 0;
  for (const auto part : std::views::split(without_bom(text), '\n')) {
    ++number;
    const std::string_view content = trim(std::string_view(part));
    if (content.empty() || content.starts_with('#')) continue;
    auto line = parse_line(content, number, block_tokens);
    if (!line) return wrap(line.error(), fmt::format("line {}", number));
    lines.push_back(std::move(*line));
  }
  if (lines.empty()) return fail(Cause::malformed, "the trace has no requests");

  std::ranges::stable_sort(lines, {}, &TraceLine::timestamp_ms);
  Trace trace{.block_tokens = block_tokens};
  trace.requests.reserve(lines.size());
  for (TraceLine& line : lines) {
    const double offset_ms = line.timestamp_ms - lines.front().timestamp_ms;
    if (offset_ms > max_span_ms) {
      return fail(
          Cause::malformed,
          "line {}: timestamp is over a year after that of line {}; its unit is milliseconds",
          line.request.line, trace.requests.front().line);
    }
    line.request.arrival = std::chrono::round<Duration>(offset_ms * 1.0ms);
    trace.requests.push_back(std::move(line.request));
  }
  return trace;
}

Result<Trace> read_trace(const std::filesystem::path& path, std::size_t block_tokens) {
  const Result<std::string> text = read_file(path, max_trace_bytes);
  if (!text) return Failure(text.error());
  Result<Trace> trace = parse_trace(*text, block_tokens);
  if (!trace) return wrap(trace.error(), path.string());
  return trace;
}

void scale_prompts(Trace& trace, double factor) {
  const std::size_t before = trace.block_tokens;
  const auto scaled = std::llround(static_cast<double>(before) * factor);
  trace.block_tokens = static_cast<std::size_t>(std::max(scaled, 1LL));
  for (TraceRequest& request : trace.requests) {  // Rounding up keeps the number of blocks.
    request.input_tokens = (request.input_tokens * trace.block_tokens + before - 1) / before;
  }
}

void scale_answers(Trace& trace, double factor, std::size_t most) {
  for (TraceRequest& request : trace.requests) {
    const double scaled = std::ceil(static_cast<double>(request.output_tokens) * factor);
    request.output_tokens = std::clamp(static_cast<std::size_t>(scaled), 1UZ, most);
  }
}

Result<> speed_up(Trace& trace, double factor) {
  if (!(to_seconds(trace.requests.back().arrival) * 1000 / factor <= max_span_ms)) {
    return fail("at {:g} times its speed, the trace would take over a year", factor);
  }
  for (TraceRequest& request : trace.requests) {
    request.arrival = std::chrono::round<Duration>(request.arrival / factor);
  }
  return {};
}

std::optional<double> prompt_rate(const Trace& trace) {
  const Duration span = trace.requests.back().arrival;
  if (span == 0s) return std::nullopt;
  std::size_t tokens = 0;
  for (const TraceRequest& request : trace.requests) tokens += request.input_tokens;
  return static_cast<double>(tokens) / to_seconds(span);
}

void append_prompt(std::string& text, const TraceRequest& request, std::size_t block_tokens) {
  std::size_t at = text.size();
  std::size_t left = request.input_tokens;
  text.resize(at + left * bytes_per_token);
  for (const std::uint64_t id : request.blocks) {
    const std::size_t tokens = std::min(left, block_tokens);
    write_block(&text[at], id, tokens);
    at += tokens * bytes_per_token;
    left -= tokens;
  }
}

}  // namespace drover::replay
