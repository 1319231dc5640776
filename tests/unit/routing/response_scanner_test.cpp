#include "routing/response_scanner.h"

#include "tests/support/check.h"

namespace drover::routing {
namespace {

struct Scanned {
  std::string sent;
  std::optional<Usage> usage;

  bool operator==(const Scanned&) const = default;
};

// In pieces of the given sizes, and then the rest.
Scanned scan(const ResponseScanner::Options& options, std::string_view body,
             const std::vector<std::uint8_t>& sizes = {}) {
  ResponseScanner scanner(options);
  std::string sent;
  for (const std::uint8_t size : sizes) {
    const std::string piece(body.substr(0, size));
    sent += scanner.feed(piece);
    body.remove_prefix(piece.size());
  }
  sent += scanner.feed(body, true);
  return {sent, scanner.usage()};
}

// `@` stands for the model that is to be renamed.
std::string with_model(std::string_view pattern, std::string_view name) {
  std::string body;
  for (const char c : pattern) body += c == '@' ? name : std::string_view(&c, 1);
  return body;
}

TEST(ResponseScanner, ReadsEachApiWhereverTheBodyIsCut) {
  struct Case {
    std::string_view name;
    std::string_view body;
    std::optional<Usage> usage;
    bool is_stream = false;
  };
  const Case cases[] = {
      {"a chat",
       R"({"model" : "@","choices":[{"message":{"model":"m","content":"\"model\":\"m\\"}}],)"
       R"("usage":{"prompt_tokens":12,"completion_tokens": 345,)"
       R"("prompt_tokens_details":{"cached_tokens":8}},"big":12345678901234567890123})",
       Usage{12, 345, 8}},
      {"a streamed chat",
       "data: {\"model\":\"@\",\"usage\":null}\n\n: {\"model\":\"m\"}\n\n"
       "data:{\"usage\":{\"prompt_tokens\":3,\"completion_tokens\":2,"
       "\"prompt_tokens_details\":null},\"model\":\"@\"}\r\n\r\ndata: [DONE]\n\n",
       Usage{3, 2}, true},
      {"a streamed response",
       "event: response.completed\ndata: {\"response\":{\"model\":\"@\",\"usage\":{"
       "\"input_tokens\":9,\"input_tokens_details\":{\"cached_tokens\":4},\"output_tokens\":1,"
       "\"output_tokens_details\":{\"cached_tokens\":7}},\"metadata\":{\"model\":\"m\"}}}\n\n",
       Usage{9, 1, 4}, true},
      {"a streamed message",
       "event: message_start\ndata: {\"message\":{\"model\":\"@\",\"usage\":{\"input_tokens\":5,"
       "\"cache_read_input_tokens\":16,\"output_tokens\":1}}}\n\n"
       "event: message_delta\ndata: {\"usage\":{\"output_tokens\":30}}\n\n",
       Usage{21, 30, 16}, true},
      {"tool arguments",
       R"({"content":[{"input":{"model":"m","usage":{"input_tokens":1}}}],"a":"model","b":"m"})"},
      {"values of other types", R"({"model":null,"x":"m","usage":{"prompt_tokens":-1}})"},
      {"a line that breaks off", "data: {\"model\":\"m\n\ndata: {\"model\":\"@\"}\n\n", {}, true},
      {"a body that breaks off", R"({"model":"m)"},
  };
  for (const Case& c : cases) {
    const std::string body = with_model(c.body, "m");
    const ResponseScanner::Options plain{.event_stream = c.is_stream};
    const ResponseScanner::Options renaming{.event_stream = c.is_stream, .rename_to = "a\"b"};
    const Scanned renamed{with_model(c.body, "a\\\"b"), c.usage};
    EXPECT_EQ(scan(renaming, body, std::vector<std::uint8_t>(body.size(), 1)), renamed) << c.name;
    for (std::uint8_t cut = 0; cut < 255; ++cut) {
      ASSERT_EQ(scan(plain, body, {cut}), (Scanned{body, c.usage})) << c.name;
      ASSERT_EQ(scan(renaming, body, {cut}), renamed) << c.name;
    }
  }
}

TEST(ResponseScanner, CopiesNothingThatItDoesNotChange) {
  const std::string_view event = "data: {\"choices\":[]}\n\n";
  ResponseScanner scanner({.event_stream = true, .rename_to = "chat"});
  EXPECT_EQ(scanner.feed(event).data(), event.data());
}

TEST(ResponseScanner, LooksForUsageOnlyIfAsked) {
  EXPECT_EQ(
      scan({.find_usage = false, .rename_to = "a"}, R"({"usage":{"prompt_tokens":1},"model":"m"})"),
      Scanned{R"({"usage":{"prompt_tokens":1},"model":"a"})"});
}

TEST(ResponseScanner, PassesOnAnOverlongModel) {
  const std::string body =
      with_model(R"({"model":"@"})", std::string(ResponseScanner::longest_model, 'm'));
  EXPECT_EQ(scan({.rename_to = "a"}, body, std::vector<std::uint8_t>(30, 200)).sent, body);
}

TEST(ResponseScanner, HoldsNothingBackOfAHugeBody) {
  ResponseScanner scanner({.rename_to = "a"});
  scanner.feed(R"({"data":[)");
  const std::string filler(1U << 20U, '[');
  for (int i = 0; i < 8; ++i) EXPECT_EQ(scanner.feed(filler).size(), filler.size());
  for (int i = 0; i < 8; ++i) scanner.feed(std::string(filler.size(), ']'));
  EXPECT_EQ(scanner.feed(R"(],"model":"m","usage":{"prompt_tokens":7}})"),
            R"(],"model":"a","usage":{"prompt_tokens":7}})");
  EXPECT_EQ(scanner.usage(), Usage{7});
}

// Random bytes would never reach the deeper states.
std::string jumbled_response() {
  const auto word = rc::gen::element<std::string>(
      "\n\ndata: {", "\n", "\r", "da", "{", "}", "[", "]", ",", "\"", "\\", "7", R"("model":")",
      R"("model":"m",)", R"("usage":{)", R"("usage":{"prompt_tokens":1)", R"("response":{)",
      R"("input_tokens_details":{"cached_tokens":2)", R"("output_tokens":3,)");
  std::string body = "data: {";
  for (const auto& part : *rc::gen::container<std::vector<std::string>>(word)) body += part;
  return body;
}

RC_GTEST_PROP(ResponseScanner, AnySplitEqualsNone, (bool stream, bool find, bool rename)) {
  const std::string body = jumbled_response();
  const auto sizes =
      *rc::gen::container<std::vector<std::uint8_t>>(rc::gen::inRange<std::uint8_t>(0, 24));
  const ResponseScanner::Options options{stream, find, rename ? "a" : ""};
  RC_ASSERT(scan(options, body, sizes) == scan(options, body));
}

RC_GTEST_PROP(ResponseScanner, ArbitraryBytesPassUnchanged,
              (const std::string& body, const std::vector<std::uint8_t>& sizes, bool stream)) {
  RC_ASSERT(scan({.event_stream = stream, .rename_to = "a"}, body, sizes).sent == body);
  const std::string jumbled = jumbled_response();
  RC_ASSERT(scan({.event_stream = stream}, jumbled, sizes).sent == jumbled);
}

}  // namespace
}  // namespace drover::routing
