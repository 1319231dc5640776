#include <boost/json.hpp>

#include "sim/faults.h"
#include "sim/request.h"
#include "tests/support/check.h"

namespace drover::sim {
namespace {

using testing::HasSubstr;

Result<Inference> parse_text(Api api, std::string_view text) {
  net::Body body;
  std::ranges::copy(text, body.room(text.size()).begin());
  EXPECT_TRUE(body.commit(text.size()));
  return parse_inference(api, body);
}

TEST(FaultFlag, NamesWhatIsWrong) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", "needs an action or a status"},
      {"hang", "not KEY=VALUE"},
      {"status=99", "from 200 to 599"},
      {"action=hang,probability=nan", "from 0 to 1"},
      {"action=hang,colour=red", "colour: not one of"},
      {"action=close,status=500", "status does not apply"},
      {"action=refuse,count=1", "count does not apply"},
      {"action=close,on=health,after_tokens=1", "after_tokens does not apply"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(error_of(Fault::from_flag(text)), HasSubstr(cause)) << text;
  }
}

TEST(Faults, ExpireWithTime) {
  Loop loop(Loop::Time::simulated);
  Faults faults(0);
  must(faults.add(must(Fault::from_flag("status=503,on=all,duration=1m"))));
  block_on(sleep_for(59s));
  EXPECT_EQ(must(faults.draw(Traffic::health)).status, 503);
  block_on(sleep_for(1s));
  EXPECT_FALSE(faults.draw(Traffic::health));
}

RC_GTEST_PROP(Request, TextSurvivesInAnyPieces, (const std::vector<unsigned char>& seeds)) {
  boost::json::array parts;
  std::string joined;
  for (const unsigned char seed : seeds) {
    const std::string text(seed % 3, static_cast<char>(seed / 2));
    parts.emplace_back(boost::json::object{{"type", "text"}, {"text", text}});
    joined += text;
  }
  const auto prompt_of = [](const boost::json::value& content) {
    const std::string body =
        R"({"messages":[{"role":"user","content":)" + serialize(content) + "}]}";
    return must(parse_text(Api::chat, body)).prompts.front();
  };
  RC_ASSERT(prompt_of(parts) == prompt_of(boost::json::string(joined)));
  RC_ASSERT(prompt_of(parts).contains(joined));
}

RC_GTEST_PROP(Request, AnyShapeGivesPromptsOrAnError, ()) {
  const auto key = rc::gen::element<std::string>("prompt", "input", "messages", "system", "tools",
                                                 "tool_choice", "n", "stream", "max_tokens");
  const auto value = rc::gen::element<std::string>(
      "null", "true", "-1", "2", "1.5", R"("")", R"("required")", "[]", "[[]]", "[1]", "[[1],2]",
      "{}", "[{}]", R"([{"role":"user","content":[1,{"text":2}]}])", R"([{"role":"user"}])");
  std::string body = R"({"model":"m")";
  for (int i = *rc::gen::inRange(0, 5); i > 0; --i) body += ",\"" + *key + "\":" + *value;
  const auto api = static_cast<Api>(*rc::gen::inRange(0, static_cast<int>(Api::tokenize) + 1));
  const auto request = parse_text(api, body + '}');
  if (!request) RC_SUCCEED_IF(request.error().message.contains("must be"));
  RC_ASSERT(request && !request->prompts.empty());
  RC_ASSERT(std::ranges::none_of(request->prompts, &std::string::empty));
}

}  // namespace
}  // namespace drover::sim
