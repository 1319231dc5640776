#include "replay/answer.h"

#include "tests/support/check.h"

namespace drover::replay {
namespace {

constexpr std::string_view role_event =
    ": comment\r\n"
    R"(data: {"choices":[{"delta":{"role":"assistant","content":""},"finish_reason":null}]})"
    "\r\n\r\n";
constexpr std::string_view later_events =
    R"(data:{"choices":[{"delta":{"content":"error"},"finish_reason":null}],"usage":null})"
    "\n\n"
    R"(data: {"choices": [{"delta": {}, "finish_reason": "length"}]})"
    "\n\n"
    R"(data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2,)"
    R"("prompt_tokens_details":{"cached_tokens":4}}})"
    "\n\n";

TEST(AnswerReader, GivesTheSameHoweverTheStreamIsCut) {
  for (std::size_t size = 1; size <= later_events.size(); ++size) {
    AnswerReader reader;
    must(reader.read(role_event));
    EXPECT_FALSE(reader.has_token());
    for (std::size_t at = 0; at < later_events.size(); at += size) {
      must(reader.read(later_events.substr(at, size)));
    }
    EXPECT_TRUE(reader.has_token() && reader.has_ended());
    const Usage usage = must(reader.usage());
    EXPECT_EQ(std::tuple(usage.prompt_tokens, usage.output_tokens, usage.cached_tokens),
              std::tuple(9, 2, 4));
  }
}

TEST(AnswerReader, KnowsEveryKindOfFirstToken) {
  for (const std::string_view choice :
       {R"("text":"a")", R"("delta":{"reasoning_content":"a"})", R"("delta":{"tool_calls":[{}]})",
        R"("text":"\ud83d")", R"("text":"","finish_reason":"stop")"}) {
    AnswerReader reader;
    must(reader.read(fmt::format("data: {{\"choices\":[{{{}}}]}}\n", choice)));
    EXPECT_TRUE(reader.has_token()) << choice;
  }
}

TEST(AnswerReader, ReportsWhatWentWrongAfterTheFirstToken) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"data: {\"error\":{\"message\":\"out of memory\"}}\n", "out of memory"},
      {"data: {\"object\":\"error\",\"message\":\"older vLLM\"}\n", "older vLLM"},
      {"data: {\"choices\":[{\"finish_reason\":\"abort\"}]}\n", "the reason abort"},
      {"data: {\"error\"\n", "not JSON"},
      {std::string(AnswerReader::max_line_bytes + 1, 'x'), "a line is longer"},
  };
  for (const auto& [text, error] : cases) {
    AnswerReader reader;
    must(reader.read("data: {\"choices\":[{\"text\":\"a\"}]}\n"));
    EXPECT_THAT(error_of(reader.read(text)), testing::HasSubstr(error));
  }
}

}  // namespace
}  // namespace drover::replay
