#include "replay/trace.h"

#include "replay/pooled_cache.h"
#include "tests/support/check.h"

namespace drover::replay {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string trace_line(double ms, std::size_t input, std::string_view ids = "[]") {
  return fmt::format(R"({{"timestamp":{},"input_length":{},"output_length":40,"hash_ids":{}}})"
                     "\n",
                     ms, input, ids);
}

std::string prompt_of(const Trace& trace, std::size_t index) {
  std::string text;
  append_prompt(text, trace.requests.at(index), trace.block_tokens);
  return text;
}

std::size_t shared_tokens(const Trace& trace) {
  const std::string a = prompt_of(trace, 0);
  const std::string b = prompt_of(trace, 1);
  return (std::ranges::mismatch(a, b).in1 - a.begin()) / bytes_per_token;
}

TEST(Trace, SortsByTimeAndRemembersLines) {
  const Trace trace =
      must(parse_trace("\xef\xbb\xbf" + trace_line(1.7e12 + 250, 1) + "\r\n# note\n" +
                       trace_line(1.7e12, 2) + trace_line(1.7e12, 3) + " \r\n"));
  std::vector<std::tuple<Duration, std::size_t, std::size_t>> seen;
  seen.reserve(trace.requests.size());
  for (const auto& one : trace.requests) seen.emplace_back(one.arrival, one.input_tokens, one.line);
  EXPECT_THAT(seen,
              ElementsAre(std::tuple(0ms, 2, 4), std::tuple(0ms, 3, 5), std::tuple(250ms, 1, 1)));
}

TEST(Trace, ErrorsNameTheLineAndTheCause) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"timestamp,input_length", "line 2: expected one JSON object a line: syntax error"},
      {"[1]", "line 2: expected one JSON object"},
      {R"({"input_length":1,"output_length":1})", "line 2: timestamp is missing"},
      {R"({"timestamp":"noon"})", "line 2: timestamp must be a number"},
      {R"({"timestamp":1e999})", "line 2: timestamp is out of range"},
      {R"({"timestamp":0,"input_length":-1})", "line 2: input_length must be a whole number"},
      {R"({"timestamp":0,"input_length":1,"output_length":1.5})", "line 2: output_length must be"},
      {trace_line(0, 1UZ << 40U), "line 2: input_length must be a whole number"},
      {trace_line(0, 1, "7"), "line 2: hash_ids must be a list"},
      {trace_line(0, 1, "[1.5]"), "line 2: hash_ids must hold integers"},
      {trace_line(0, 1024, "[1,2,3,4]"), "line 2: 4 hash_ids are too many for 1024 tokens"},
      {trace_line(1e15, 1), "line 2: timestamp is over a year after that of line 1"},
  };
  for (const auto& [line, error] : cases) {
    EXPECT_THAT(error_of(parse_trace(trace_line(0, 1) + line)), HasSubstr(error));
  }
  EXPECT_EQ(error_of(parse_trace("\n\n")), "the trace has no requests");
}

TEST(Trace, PromptsShareExactlyTheirCommonBlocksAtAnyScale) {
  for (const double scale : {1.0, 0.125, 2.0}) {
    Trace trace = must(parse_trace(trace_line(0, 1600, "[1,2,3,4]") +
                                   trace_line(1, 1200, "[1.0,2,18446744073709551615]")));
    scale_prompts(trace, scale);
    EXPECT_EQ(prompt_of(trace, 0).size(), 1600 * scale * bytes_per_token);
    EXPECT_EQ(shared_tokens(trace), 1024 * scale);
  }
}

TEST(Trace, TextThatNoIdCoversIsSharedWithNobody) {
  EXPECT_EQ(shared_tokens(must(parse_trace(trace_line(0, 900, "[1]") + trace_line(0, 900, "[1]")))),
            512);
}

TEST(Trace, ScalesTimeAndAnswers) {
  Trace trace = must(parse_trace(trace_line(0, 100) + trace_line(2000, 300)));
  EXPECT_EQ(prompt_rate(trace), 200);
  must(speed_up(trace, 4));
  EXPECT_EQ(trace.requests[1].arrival, 500ms);
  EXPECT_THAT(error_of(speed_up(trace, 1e-12)), HasSubstr("over a year"));
  scale_answers(trace, 1.0 / 16, 100);
  EXPECT_EQ(trace.requests[0].output_tokens, 3);
  scale_answers(trace, 1, 2);
  EXPECT_EQ(trace.requests[0].output_tokens, 2);
}

TEST(PooledCache, HitsPrefixesAndForgetsTheOldestTailFirst) {
  PooledCache cache(40, 10);
  const auto serve = [&](std::size_t tokens, std::vector<std::uint64_t> blocks) {
    return cache.serve({.input_tokens = tokens, .blocks = std::move(blocks)});
  };
  EXPECT_EQ(serve(25, {1, 2, 3}), 0);
  EXPECT_EQ(serve(30, {1, 2, 3}), 25);
  EXPECT_EQ(serve(20, {2, 3}), 0) << "the same blocks after another prefix";
  EXPECT_EQ(serve(30, {1, 2, 3}), 20);
  EXPECT_EQ(serve(50, {5, 6, 7, 8, 9}), 0);
  EXPECT_EQ(serve(50, {5, 6, 7, 8, 9}), 40) << "a prompt that is larger than the cache";
}

}  // namespace
}  // namespace drover::replay
