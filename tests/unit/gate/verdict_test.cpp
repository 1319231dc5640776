#include "evaluation/gate/verdict.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "evaluation/gate/errors.h"

namespace drover::gate {
namespace {

using testing::HasSubstr;
using Scores = std::vector<api::Score>;

TEST(Scores, AreReadWithTheirErrorsAndDirections) {
  const Scores scores = api::read_scores(R"({
    "results": {"sums": {"alias": "sums", "sample_len": 4, "exact_match,strict": 0.75,
                         "exact_match_stderr,strict": 0.25, "f1,none": NaN},
                "wiki": {"loss,none": 3, "loss_stderr,none": "N/A", "word_perplexity,none": 9.5}},
    "higher_is_better": {"sums": {"exact_match": true}, "wiki": {"loss": false}},
    "n-samples": {"sums": {"original": 9, "effective": 4}}})");
  EXPECT_EQ(scores, (Scores{{"sums", "exact_match", "strict", 0.75, 0.25, true, 4},
                            {"wiki", "loss", "none", 3, {}, false},
                            {"wiki", "word_perplexity", "none", 9.5, {}, false}}));
  for (const char* text : {"", "[]", R"({"results": 1})", R"({"results": {"a": []}})", "{"})
    EXPECT_EQ(api::read_scores(text), Scores()) << text;
}

api::Score accuracy(std::string task, double value) {
  return {std::move(task), "acc", "none", value};
}

TEST(GateVerdict, PassesOnlyWhatIsWithinTheDrop) {
  const api::Score loss{"a", "loss", "none", 2, {}, false};
  const api::Score more_loss{"a", "loss", "none", 3, {}, false};
  struct Case {
    std::string_view name;
    api::GateSpec spec;
    Scores baseline;
    Scores candidate;
    std::string_view outcome;
  };
  const api::GateSpec usual{.tasks = {"a"}, .max_drop = 0.1};
  const Case cases[] = {
      {"exactly the drop", usual, {accuracy("a", 0.8)}, {accuracy("a", 0.7)}, "within"},
      {"just over", usual, {accuracy("a", 0.8)}, {accuracy("a", 0.699)}, "beyond"},
      {"lower is better", usual, {loss}, {more_loss}, "beyond"},
      {"and so a fall is fine", usual, {more_loss}, {loss}, "within"},
      {"must be better",
       {.tasks = {"a"}, .max_drop = -0.01},
       {accuracy("a", 1)},
       {accuracy("a", 1)},
       "beyond"},
      {"one of two", usual, {accuracy("a", 0), loss}, {accuracy("a", 1), more_loss}, "a loss went"},
      {"unless it does not count",
       {.tasks = {"a"}, .metrics = {"acc"}},
       {accuracy("a", 0), loss},
       {accuracy("a", 1), more_loss},
       "within"},
      {"a group, not its parts",
       usual,
       {accuracy("a", 1), accuracy("part", 1)},
       {accuracy("a", 1), accuracy("part", 0)},
       "within"},
      {"a tag's tasks", usual, {accuracy("part", 1)}, {accuracy("part", 0)}, "beyond"},
      {"no scores", usual, {}, {}, "error: the baseline's results have no scores"},
      {"a missing one",
       usual,
       {accuracy("a", 1)},
       {loss},
       "error: the candidate's results have no acc"},
      {"a typo",
       {.tasks = {"a"}, .metrics = {"acc", "ac"}},
       {accuracy("a", 1)},
       {accuracy("a", 1)},
       R"(error: spec.metrics: no task has "ac")"},
      {"other data",
       usual,
       {{"a", "acc", "none", 1, {}, true, 5}},
       {{"a", "acc", "none", 1, {}, true, 6}},
       "error: a had 5 documents"},
  };
  for (const Case& c : cases) {
    const auto verdict = judge(c.spec, c.baseline, c.candidate);
    EXPECT_THAT(verdict ? verdict->message : "error: " + verdict.error().message,
                HasSubstr(c.outcome))
        << c.name;
    EXPECT_EQ(verdict && verdict->passed, c.outcome == "within") << c.name;
  }
}

TEST(GateVerdict, ShowsTheFailedScoreAmongHundreds) {
  Scores baseline;
  for (int i = 0; i < 300; ++i) baseline.push_back({std::to_string(i), "acc", "none", 0.5, 0.03});
  Scores candidate = baseline;
  candidate.back().value = 0.25;
  candidate.back().error = 0.04;
  const Verdict verdict = judge({.tasks = {"tag"}}, baseline, candidate).value();
  ASSERT_EQ(verdict.scores.size(), 100);
  EXPECT_EQ(verdict.scores.front().task, "299");
  EXPECT_NEAR(verdict.scores.front().drop.standard_error.value_or(0), 0.05, 1e-12);
}

TEST(GateErrors, OnlyAClearRiseCounts) {
  EXPECT_TRUE(is_surely_worse({{3, 3}, {27, 0}}, 0.02));
  EXPECT_TRUE(is_surely_worse({{1000, 60}, {9000, 90}}, 0.02));
  EXPECT_FALSE(is_surely_worse({{2, 2}, {500, 0}}, 0.02)) << "too few";
  EXPECT_FALSE(is_surely_worse({{50, 3}, {450, 2}}, 0.02)) << "may be chance";
  EXPECT_FALSE(is_no_worse({{50, 3}, {450, 2}}, 0.02)) << "and yet no reason to go on";
  EXPECT_FALSE(is_surely_worse({{100, 52}, {900, 450}}, 0.02)) << "both fail alike";
}

TEST(GateErrors, TwoEqualModelsAreRarelyToldApart) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed,cert-*)
  int alarms = 0;
  for (int rollout = 0; rollout < 200; ++rollout) {
    Traffic traffic;
    bool alarmed = false;
    for (int request = 1; request <= 3000; ++request) {
      (random() % 10 == 0 ? traffic.candidate : traffic.baseline) +=
          {1, random() % 50 == 0 ? 1 : 0};
      alarmed |= request % 30 == 0 && is_surely_worse(traffic, 0.02);
    }
    alarms += alarmed ? 1 : 0;
  }
  EXPECT_LE(alarms, 2);
}

TEST(GateErrors, RecentTrafficForgetsOldRequestsAndSurvivesALostRouter) {
  RecentTraffic recent;
  Instant time;
  for (std::int64_t second = 0; second <= 100; ++second)
    recent.update({{second * 10, 0}}, time += 1s);
  EXPECT_EQ(recent.update({{1010, 10}}, time += 1s).candidate, (routing::Outcomes{300, 10}));
  EXPECT_EQ(recent.update({{500, 5}}, time += 1s).candidate, routing::Outcomes());
}

}  // namespace
}  // namespace drover::gate
