#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "agents/driver/lines.h"
#include "agents/driver/progress.h"
#include "agents/driver/results.h"
#include "base/text.h"
#include "tests/support/check.h"

namespace drover::driver {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string shown_bar(RequestCounter& counter, std::string_view line) {
  const auto drawn = DrawnBar::parse(line);
  if (!drawn) return "no bar";
  const api::EvalBar bar = counter.show(*drawn);
  return fmt::format("{}|{}|{}|{}|{}", bar.label, bar.percent, bar.count, bar.elapsed,
                     bar.remaining);
}

TEST(DriverProgress, ReadsTqdmsBars) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"Requesting API:  42%|████▏     | 21/50 [00:05<00:07,  4.10it/s]",
       "Requesting API|42%|21/50|0:00:05|0:00:07"},
      {"Slow 2: 100%|##| 4/4 [1:01:05<00:00, 32.50s/it]", "Slow 2|100%|4/4|1:01:05|0:00:00"},
      {"New:   0%|          | 0/9 [00:00<?, ?it/s]", "New|0%|0/9|0:00:00|0:00:00"},
      {"a.bin:  5%|5| 1.2M/24M [00:01<00:19, 1.2MB/s]", "a.bin|5%|1.2M/24M|0:00:01|0:00:19"},
      {"Generating test split: 3 examples [00:00, 512 examples/s]", "no bar"},
      {"|acc %| 0.5/1 [x<y]", "no bar"},
      {"Cut short:  42%|####", "no bar"}};
  RequestCounter counter(1);
  for (const auto& [line, bar] : cases) EXPECT_EQ(shown_bar(counter, line), bar);
}

TEST(DriverProgress, CountsCachedAnswersBatchesAndGroupsTogether) {
  RequestCounter counter(4);
  const auto count = [&](std::string_view figures) {
    return shown_bar(counter, fmt::format("Requesting API: 1%|#| {} [00:00<?]", figures));
  };
  EXPECT_EQ(counter.read("INFO Cached requests: 50, Requests remaining: 50"), 50);
  EXPECT_THAT(count("5/5"), HasSubstr("|70%|70/100|"));
  EXPECT_THAT(count("0/8"), HasSubstr("|70%|70/100|"));
  EXPECT_THAT(count("8/8"), HasSubstr("|100%|100/100|"));
  counter.read("Loading 'loglikelihood_rolling' responses from cache");
  counter.read("INFO Cached requests: 0, Requests remaining: 50");
  EXPECT_THAT(count("1/2"), HasSubstr("|1/2|"));
}

RC_GTEST_PROP(DriverLines, AreTheSameWhereverTheOutputIsCut, (std::uint8_t at)) {
  const std::string_view text = "one\n\rtwo\rthree\r\n\nfour";
  std::vector<std::string> lines;
  LineCutter cutter([&](std::string_view line, bool) { lines.emplace_back(line); });
  cutter.feed(text.substr(0, at % text.size()));
  cutter.feed(text.substr(at % text.size()));
  cutter.finish();
  RC_ASSERT(lines == (std::vector<std::string>{"one", "two", "three", "four"}));
}

TEST(DriverCommand, EditsBothSpellingsOfAnOption) {
  HarnessCommand command({"python", "-m", "lm_eval", "--model", "hf", "--model_args",
                          "a=1,stop=[x,y],b=2", "--system_instruction=--model", "--log_samples",
                          "--confirm_run"});
  command.set_model_arg("a", std::nullopt);
  command.set_model_arg("b", "3");
  command.drop_switch("--confirm_run_unsafe_code");
  command.run_as("/bin/lm_eval");
  EXPECT_THAT(command.words(),
              testing::ElementsAre("/bin/lm_eval", "--model", "hf", "--system_instruction=--model",
                                   "--log_samples", "--model_args=stop=[x,y],b=3"));
  EXPECT_EQ(command.option("--log_samples"), "");
  EXPECT_EQ(command.option("--tasks"), std::nullopt);
}

TEST(DriverResults, LoseSecretsAndKeepEveryDigit) {
  const HarnessCommand asked({"lm_eval", "--model_args=api_key=abc,add_bos_token=true,timeout=9"});
  const Censor censor(asked, {{"HF_TOKEN", "33333333\n"}});
  Results results = must(Results::parse(
      R"({"results": {"t": {"a": 0.3333333333333333, "b": 1.0, "c": NaN, "d": 1e-30}},
          "config": {"note": "is 33333333", "model_args":
            {"api_key": "abc", "add_bos_token": true, "base_url": "u", "timeout": 90000}}})"));
  results.clean(censor, asked);
  EXPECT_EQ(results.capped(1000),
            R"({"results":{"t":{"a":0.3333333333333333,"b":1.0,"c":null,"d":1e-30}},)"
            R"("config":{"note":"is [hidden]","model_args":)"
            R"({"api_key":"[hidden]","add_bos_token":true,"base_url":"u","timeout":9}}})");
  EXPECT_EQ(boost::json::parse(results.whole()), boost::json::parse(must(results.capped(1000))));
  EXPECT_EQ(censor.clean("{'api_key': 'abc'} abc"), "{'api_key': '[hidden]'} abc");
}

TEST(DriverResults, DropTheBulkyPartsFirst) {
  const std::string bulk(500, 'x');
  const Results results = must(Results::parse(fmt::format(
      R"({{"results": {{"t": {{"a": 1}}}}, "config": "{0}", "configs": "{0}", "n-samples": 1}})",
      bulk)));
  EXPECT_THAT(must(results.capped(2000)), Not(HasSubstr("omitted")));
  EXPECT_THAT(must(results.capped(700)), HasSubstr(R"("omitted":["configs"])"));
  EXPECT_EQ(results.capped(100),
            R"({"results":{"t":{"a":1}},"n-samples":1,"omitted":["configs","config"]})");
  EXPECT_EQ(results.capped(10), std::nullopt);
}

TEST(EvalReports, ComeBackAsTheyWereWritten) {
  const api::EvalReport report{api::EvalReport::Kind::warning, "Why", "two\nlines", {"a", "1%"}};
  const std::string line = api::format_eval_report(report);
  EXPECT_EQ(api::parse_eval_report(line), report);
  EXPECT_EQ(api::parse_eval_report(api::without_eval_marks(line)), std::nullopt);
  EXPECT_EQ(api::parse_eval_report(R"(@drover-report {"kind":"newer"})"), std::nullopt);

  const api::EvalEnding ending{.succeeded = true, .scores = R"({"results":{"t":{"a":0.1}}})"};
  EXPECT_EQ(api::parse_eval_ending(api::format_eval_ending(ending)), ending);
  EXPECT_EQ(api::parse_eval_ending("Traceback (most recent call last):"), std::nullopt);
}

TEST(EvalReports, AnEndingKeepsBothEndsOfItsMessage) {
  std::string message = "cause";
  for (int i = 0; i < 5000; ++i) message += "é\x01";
  const std::string text =
      api::format_eval_ending({.message = message + "last", .scores = std::string(5000, ' ')});
  EXPECT_LE(text.size(), api::max_eval_ending_bytes);
  const api::EvalEnding ending = must(api::parse_eval_ending(text));
  EXPECT_TRUE(ending.message.starts_with("cause") && ending.message.ends_with("last"));
  EXPECT_EQ(ending.scores, "");
}

}  // namespace
}  // namespace drover::driver
