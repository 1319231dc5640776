#include "base/yaml.h"
#include "eval/compare.h"
#include "eval/manifests.h"
#include "eval/report.h"
#include "eval/terminal.h"
#include "tests/support/check.h"

namespace drover::eval {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const dataset::Dataset two_sums{"sums", {}, {{"1+1=", {"2"}}, {"2+2=", {"4"}}}};

TEST(EvalManifests, SayWhatTheFlagsDo) {
  const Wishes wishes{.model = "Org/Qwen3-0.6B",
                      .chat = true,
                      .tasks = {"gsm8k"},
                      .limit = "10",
                      .few_shot = 1,
                      .max_tokens = 99,
                      .key_secret = "keys/mine",
                      .queue = "q",
                      .priority_class = "low",
                      .timeout = 90min};
  const Manifests made = must(manifests_for(wishes, {two_sums}, "team", "abcde"));
  EXPECT_EQ(manifest_of(made.job), must(yaml::parse(fmt::format(R"(
apiVersion: trustyai.opendatahub.io/v1alpha1
kind: LMEvalJob
metadata:
  name: qwen3-0-6b-abcde
  namespace: team
  labels: {{kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/priority-class: low}}
  annotations: {{drover.dev/datasets: qwen3-0-6b-abcde-data-1, drover.dev/timeout: {}}}
spec:
  model: local-chat-completions
  modelArgs: [{{name: model, value: Org/Qwen3-0.6B}}]
  taskList: {{taskNames: [gsm8k, sums]}}
  numFewShot: 1
  limit: "10"
  genArgs: [{{name: max_gen_toks, value: "99"}}]
  chatTemplate: {{enabled: true}}
  allowOnline: true
  pod:
    container:
      env: [{{name: OPENAI_API_KEY, valueFrom: {{secretKeyRef: {{name: keys, key: mine}}}}}}]
      resources: {{requests: {{cpu: "1"}}}}
)",
                                                                format_duration(90min)))));
  EXPECT_EQ(made.config_maps.at(0).metadata.name, "qwen3-0-6b-abcde-data-1");
  EXPECT_FALSE(must(manifests_for({.model = "m"}, {two_sums}, "team", "t")).job.spec.allow_online);
}

TEST(EvalManifests, TakeAnyUsualSpellingOfAUrl) {
  for (const char* url :
       {"http://h:1", "http://h:1/", "http://h:1/v1/", "http://h:1/v1/completions"}) {
    const Manifests made = must(manifests_for({.model = "m", .url = url}, {two_sums}, "n", "t"));
    EXPECT_EQ(made.job.spec.model_arg("base_url"), "http://h:1/v1/completions") << url;
  }
}

TEST(EvalManifests, RefuseMistakesBeforeAnythingIsWritten) {
  const std::pair<Wishes, std::string> cases[] = {
      {{.model = "m", .url = "http://h/v1/chat/completions"}, "--chat goes with"},
      {{.model = "m", .url = "http://me:secret@h/v1"}, "--key-secret"},
      {{.model = "m,base_url=x"}, "the value of \"model\""},
      {{.model = "m", .tasks = {"sums"}}, "two tasks would be called sums"},
      {{.model = "m", .limit = "ten"}, "limit"},
      {{.model = "m", .few_shot = 2}, "takes more prompts than the 2 of sums"},
      {{.model = "m", .gen_args = {"hot"}}, "--gen-arg: give NAME=VALUE"},
      {{.model = "m", .priority_class = "high"}, "give --queue too"},
      {{.model = "m", .memory = "2GB"}, "memory"},
  };
  for (const auto& [wishes, message] : cases)
    EXPECT_THAT(manifests_for(wishes, {two_sums}, "n", "t").error_or(Error()).message,
                HasSubstr(message));
}

api::LMEvalJob scored(double value, std::string_view error, int samples = 100, bool higher = true,
                      std::string_view version = "1") {
  api::LMEvalJob job{.metadata = {.name = "job"}};
  job.status = {.state = "Complete", .reason = "Succeeded"};
  job.status.results = fmt::format(
      R"({{"results": {{"t": {{"acc,none": {}, "acc_stderr,none": {}}}}}, "versions": {{"t": {}}},
          "n-samples": {{"t": {{"effective": {}}}}}, "higher_is_better": {{"t": {{"acc": {}}}}}}})",
      value, error, version, samples, higher);
  return job;
}

TEST(EvalCompare, TellsADifferenceFromNoise) {
  const struct {
    api::LMEvalJob first, second;
    std::string_view verdict;
  } cases[] = {
      {scored(0.5, "0.03"), scored(0.597, "0.04"), "within noise"},
      {scored(0.5, "0.03"), scored(0.599, "0.04"), "better"},
      {scored(0.5, "0.03"), scored(0.401, "0.04"), "worse"},
      {scored(9, "0.3", 100, false), scored(5, "0.4", 100, false), "better"},
      {scored(0.5, "\"N/A\""), scored(0.9, "0.01"), "unknown"},
      {scored(1, "0", 4), scored(0.5, "0.25", 4), "within noise"},
      {scored(1, "0"), scored(0, "0"), "worse"},
      {scored(1, "0"), scored(1, "0"), "within noise"},
  };
  for (const auto& [first, second, verdict] : cases) {
    const Comparison made = compare(first, second);
    EXPECT_EQ(made.differences.at(0).verdict, verdict) << second.status.results;
    EXPECT_THAT(made.warnings, IsEmpty());
  }
  EXPECT_EQ(format_comparison(compare(cases[1].first, cases[1].second)),
            "TASK  METRIC  A       B       B-A      STDERR  B IS\n"
            "t     acc     0.5000  0.5990  +0.0990  0.0500  better\n");
}

TEST(EvalCompare, WarnsOfRunsThatWereNotAlike) {
  api::LMEvalJob other = scored(0.5, "0.1", 10, true, "\"data-1\"");
  other.spec.num_few_shot = 5;
  other.spec.model_args = {{"model", "another"}};
  EXPECT_THAT(compare(scored(0.5, "0.1"), other).warnings,
              ElementsAre(R"(they differ in few-shot: none and "5")",
                          R"(they differ in the data or version of t: "1" and "data-1")",
                          R"(they differ in the samples of t: "100" and "10")"));
  other = {.metadata = {.name = "b"},
           .status = {.results = R"({"results": {"u": {"f1,none": 1}}})"}};
  EXPECT_THAT(compare(scored(0.5, "0.1"), other).warnings,
              ElementsAre("only job has t acc", "only b has u f1"));
}

TEST(EvalReport, SaysWhatAJobDoesOrWaitsFor) {
  api::LMEvalJob job{.status = {.state = "Suspended", .message = "no quota\nmore"}};
  EXPECT_EQ(activity_of(job, true).line, "Suspended: no quota");
  job.status = {.state = "Running",
                .message = "Asking",
                .progress_bars = {{"Asking", "42%", "21/50", "0:00:07", "0:00:09"}}};
  const Activity first = activity_of(job, true);
  EXPECT_EQ(first.line, "Asking [########------------] 42% 21/50, 0:00:09 left");
  job.status.progress_bars[0].percent = "48%";
  EXPECT_EQ(activity_of(job, false).stage, first.stage);
  job.status.message = "the pool is full";
  EXPECT_EQ(activity_of(job, false).line, "Asking 48% 21/50: the pool is full");
  EXPECT_NE(activity_of(job, false).stage, first.stage);
  job.status.progress_bars[0].percent = "99999999999%";
  EXPECT_THAT(activity_of(job, true).line, HasSubstr("#] 100%"));
}

TEST(EvalReport, LetsNoTextSteerTheTerminal) {
  EXPECT_EQ(printable("a\x1B[2J\r\x7F\xC2\x9B\x9Bé…\n"), "a [2J   ?é… ");
  EXPECT_EQ(printable(std::string{'\xE2', '\x80', '\xAE'}), " ");
  EXPECT_EQ(printable_lines("a\tb\nc"), "a b\nc");
  EXPECT_EQ(format_table({{"A", "B"}, {"é\n", "x"}}), "A   B\né   x\n");
}

}  // namespace
}  // namespace drover::eval
