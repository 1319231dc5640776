#include <numeric>

#include <benchmark/benchmark.h>

#include "routing/kv_index.h"
#include "routing/response_scanner.h"

namespace drover::routing {
namespace {

constexpr std::string_view streamed_token =
    R"(data: {"id":"chatcmpl-8f2a6c1d9b3e4f70","object":"chat.completion.chunk",)"
    R"("created":1798199335,"model":"smol","choices":[{"index":0,"delta":{"content":" river"},)"
    R"("logprobs":null,"finish_reason":null,"token_ids":null}]})"
    "\n\n";

void scan_event(benchmark::State& state, std::string_view rename_to) {
  ResponseScanner scanner({.event_stream = true, .rename_to = rename_to});
  while (state.KeepRunning()) benchmark::DoNotOptimize(scanner.feed(streamed_token));
}
BENCHMARK_CAPTURE(scan_event, unchanged, "");
BENCHMARK_CAPTURE(scan_event, renamed, "chat");

// A prompt of 50,000 tokens, in an index that holds that many of its blocks of 16.
void match_kv_index(benchmark::State& state) {
  std::vector<std::uint32_t> ids(50'000);
  std::ranges::iota(ids, 0);
  const TokenPrompt prompt(ids);
  KvIndex index;
  KvIndex::Change block;
  for (std::int64_t count = 1; count <= state.range(0); ++count) {
    block = {.key = prompt.keys()[count * 16 - 1], .parent = block.key};
    index.apply({&block, 1}, 16);
  }
  while (state.KeepRunning()) benchmark::DoNotOptimize(index.match(prompt));
}
BENCHMARK(match_kv_index)->Arg(1)->Arg(3000);

}  // namespace
}  // namespace drover::routing
