#include "routing/request.h"

#include <boost/json.hpp>

#include "base/backoff.h"
#include "routing/json_reader.h"
#include "tests/support/check.h"

namespace drover::routing {
namespace {

namespace json = boost::json;
using testing::HasSubstr;

// Makes JSON values, and writes them in a different valid way each time.
class Speller {
 public:
  explicit Speller(std::uint64_t seed) : random_(seed) {}

  std::size_t below(std::size_t limit) { return random_() % limit; }

  std::string text(std::size_t longest) {
    static constexpr std::array<std::string_view, 12> pieces{
        "a",    " ", "\"", "\\", "/",     "\n",
        "\x01", "é", "€",  "😀", "model", "the quick brown fox jumps over the lazy dog"};
    std::string made;
    for (std::size_t left = below(longest); left > 0; --left)
      made += pieces.at(below(pieces.size()));
    return made;
  }

  json::value value(int depth) {
    switch (below(depth > 0 ? 7 : 5)) {
      case 0:
        return nullptr;
      case 1:
        return below(2) == 0;
      case 2:
        return random_();
      case 3:
        return -1.5;
      case 4:
        return json::string(text(20));
      case 5:
        return json::array{value(depth - 1), value(depth - 1)};
      default:
        return json::object{{"model", value(depth - 1)}, {"x" + text(2), value(depth - 1)}};
    }
  }

  std::string spell(const json::value& written) {
    if (written.is_string()) return space() + quote(written.get_string()) + space();
    if (written.is_primitive()) return space() + json::serialize(written) + space();
    std::vector<std::string> items;
    if (const json::object* members = written.if_object()) {
      for (const auto& [key, member] : *members)
        items.push_back(space() + quote(key) + space() + ':' + spell(member));
      std::ranges::shuffle(items, random_);
    } else {
      for (const json::value& item : written.get_array()) items.push_back(spell(item));
    }
    std::string out = (written.is_object() ? "{" : "[") + space();
    for (const std::string& item : items) out += (&item == items.data() ? "" : ",") + item;
    return out + (written.is_object() ? "}" : "]");
  }

 private:
  std::string space() { return std::array{"", "", " ", "\r\n\t"}.at(below(4)); }

  std::string quote(std::string_view raw) {
    static constexpr std::array<std::pair<std::string_view, std::string_view>, 7> other_spellings{
        {{"a", "\\u0061"},
         {"/", "\\/"},
         {"\n", "\\u000A"},
         {"\"", "\\u0022"},
         {"é", "\\u00e9"},
         {"€", "\\u20AC"},
         {"😀", "\\ud83d\\uDE00"}}};
    std::string out = "\"";
    while (!raw.empty()) {
      const auto* other = std::ranges::find_if(
          other_spellings, [&](auto pair) { return raw.starts_with(pair.first); });
      const bool known = other != other_spellings.end();
      const std::string_view character = raw.substr(0, known ? other->first.size() : 1);
      const std::string plain = json::serialize(character);
      out += known && below(2) == 0 ? other->second
                                    : std::string_view(plain).substr(1, plain.size() - 2);
      raw.remove_prefix(character.size());
    }
    return out + '"';
  }

  Random random_;
};

// Through a copy of the exact size, so that a sanitizer sees any read past the end.
Result<> check_json(std::string_view text) {
  const std::vector<char> copy(text.begin(), text.end());
  JsonReader reader({copy.data(), copy.size()});
  reader.skip_value();
  return reader.finish();
}

Request parsed(std::string_view path, std::string_view body) {
  return must(parse_request(*api_for(path), body));
}
Prompt chat(std::string_view members) {
  return parsed("/v1/chat/completions", fmt::format(R"({{"model":"m",{}}})", members)).prompt;
}

RC_GTEST_PROP(JsonReader, AgreesWithAnotherParserOnDamagedText, (std::uint64_t seed)) {
  Speller speller(seed);
  const std::string whole = speller.spell(speller.value(3));
  RC_ASSERT(check_json(whole).has_value());
  constexpr std::string_view noise = "{}[]\",:\\0-.eE tn\n\x1f";
  for (int i = 0; i < 100; ++i) {
    std::string text = whole;
    const std::size_t at = speller.below(text.size());
    text.replace(at, speller.below(3), speller.below(2), noise[speller.below(noise.size())]);
    if (speller.below(8) == 0) text.resize(at);
    boost::system::error_code error;
    json::parse(text, error, {}, {.allow_invalid_utf8 = true, .allow_invalid_utf16 = true});
    if (error == json::error::exponent_overflow) continue;  // Valid, and too much for Boost.
    RC_LOG() << text << '\n';
    RC_ASSERT(check_json(text).has_value() == !error);
  }
}

RC_GTEST_PROP(JsonReader, DecodesAStringIntoAnyRoom, (std::uint64_t seed)) {
  Speller speller(seed);
  const std::string text = speller.text(60);
  const std::string written = speller.spell(json::string(text));
  const std::size_t capacity = speller.below(text.size() + 10);
  std::vector<char> room(capacity + JsonReader::slack);
  JsonReader reader(written);
  reader.peek();
  RC_ASSERT(reader.string(room.data(), capacity) == text.size());
  RC_ASSERT(std::string(room.data(), std::min(capacity, text.size())) == text.substr(0, capacity));
  RC_ASSERT(reader.finish().has_value());
}

TEST(JsonReader, TakesWhatTreeParsersRefuse) {
  for (const char* text : {"123456789012345678901234567890", "1e9999", "-0.0E-0", R"("\ud800")",
                           R"("\udc00\ud800\n")"}) {
    EXPECT_EQ(error_of(check_json(text)), "no error") << text;
  }
}

TEST(JsonReader, SaysWhereAndWhat) {
  EXPECT_EQ(error_of(check_json(R"({"a":1,})")), "at byte 7, expected a key in double quotes");
  EXPECT_EQ(error_of(check_json(R"({"a":"b)")), "at byte 7, it ends too soon");
  EXPECT_EQ(error_of(check_json("[NaN]")), "at byte 1, expected a value");
  EXPECT_EQ(error_of(check_json("[01]")), "at byte 2, expected ',' or ']'");
  EXPECT_EQ(error_of(check_json("{} {}")), "at byte 3, more text follows the value");
  EXPECT_TRUE(check_json(std::string(128, '[') + std::string(128, ']')));
  EXPECT_THAT(error_of(check_json(std::string(1'000'000, '['))),
              HasSubstr("at byte 128, it is nested"));
}

RC_GTEST_PROP(Request, RoutesAlikeInAnySpelling, (std::uint64_t seed)) {
  Speller speller(seed);
  const std::string model = "m" + speller.text(5);
  json::array messages;
  for (int i = 0; i < 4; ++i) {
    messages.push_back(json::object{
        {"role", "user"}, {"content", speller.text(200)}, {"tool_calls", speller.value(2)}});
  }
  const json::object body{{"model", model},
                          {"messages", messages},
                          {"system", speller.text(100)},
                          {"tools", speller.value(3)},
                          {"metadata", speller.value(3)}};
  const std::string spelled = speller.spell(body);
  const Request request = parsed("/v1/messages", spelled);
  RC_ASSERT(request.model == model);
  RC_ASSERT(request.prompt == parsed("/v1/messages", json::serialize(body)).prompt);
  RC_ASSERT(
      json::parse(spelled.substr(request.model_begin, request.model_end - request.model_begin))
          .as_string() == model);
}

TEST(Request, ContentPartsEqualPlainText) {
  const Prompt plain = chat(R"("messages":[{"role":"user","content":"hello world"}])");
  EXPECT_EQ(
      plain,
      chat(R"("tools":null,"messages":[{"name":null,"content":[{"text":"hello ","type":"text"},
      {"type":"text","text":"world","cache_control":{"type":"ephemeral"}}],"role":"user"}])"));
  EXPECT_NE(plain, chat(R"("messages":[{"role":"system","content":"hello world"}])"));
}

TEST(Request, ToolsSaltAndImagesKeepPromptsApart) {
  const auto first_block = [](std::string_view members) {
    return chat(members).blocks().front().hash;
  };
  const std::set distinct{first_block(R"("messages":"a")"),
                          first_block(R"("messages":"a","cache_salt":"s")"),
                          first_block(R"("messages":"a","tools":[{"name":"f"}])"),
                          first_block(R"("messages":"a","tools":[{"name":"g"}])"),
                          first_block(R"("messages":[{"image_url":{"url":"1"}},"a"])"),
                          first_block(R"("messages":[{"image_url":{"url":"2"}},"a"])")};
  EXPECT_EQ(distinct.size(), 6U);
}

TEST(Request, ATokenIdCountsAsOneToken) {
  EXPECT_EQ(parsed("/v1/completions", R"({"prompt":[[1,2,3],[4]],"model":"m"})").prompt.tokens(),
            4U);
}

TEST(Request, ALongPromptHasFewBlocksAndItsTrueLength) {
  const Prompt prompt = chat(fmt::format(R"("messages":"{}")", std::string(4'000'000, 'a')));
  EXPECT_EQ(prompt.tokens(), 1'000'000U);
  EXPECT_LT(prompt.blocks().size(), 128U);
}

TEST(Request, TheLastTopLevelModelCounts) {
  const std::string body =
      "\xEF\xBB\xBF"
      R"({"model":1,"x":{"model":"no"},"prompt":"","mod\u0065l":"yes"})";
  const Request request = parsed("/v1/completions", body);
  EXPECT_EQ(request.model, "yes");
  EXPECT_EQ(body.substr(request.model_begin, request.model_end - request.model_begin), "\"yes\"");
}

TEST(Request, EachMistakeHasItsCode) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"", "invalid_json"},
      {"[]", "invalid_json"},
      {R"({"model":"m","prompt":"a"} x)", "invalid_json"},
      {"{\"model\":\"m\",\"prompt\":\"\xFF\"}", "invalid_json"},
      {R"({"prompt":"a","x":{"model":"m"}})", "missing_model"},
      {R"({"prompt":"a","model":null})", "invalid_model"},
      {R"({"prompt":"a","model":""})", "invalid_model"},
      {R"({"prompt":"a","model":")" + std::string(5000, 'm') + "\"}", "invalid_model"},
      {R"({"model":"m","":1})", "missing_field"},
      {R"({"model":"m","prompt":)" + std::string(100'000, '['), "json_too_deep"},
      {R"({"model":"m","tools":)" + std::string(100'000, '['), "json_too_deep"},
  };
  for (const auto& [body, code] : cases) {
    const auto request = parse_request(*api_for("/v1/completions"), body);
    EXPECT_EQ(request ? "accepted" : request.error().code, code) << body.substr(0, 50);
  }
}

TEST(Api, IsChosenByTheLongestSuffix) {
  EXPECT_EQ(api_for("/openai/v1/chat/completions/")->path, "/v1/chat/completions");
  EXPECT_EQ(api_for("/completions")->path, "/v1/completions");
  EXPECT_EQ(api_for("/v1/messages/count_tokens")->path, "/v1/messages/count_tokens");
  for (const char* path : {"/sleep", "/metrics", "/v1/load_lora_adapter",
                           "/v1/completions/../../sleep", "/v1/xcompletions"}) {
    EXPECT_EQ(api_for(path), nullptr) << path;
  }
}

}  // namespace
}  // namespace drover::routing
