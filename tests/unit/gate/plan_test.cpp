#include "evaluation/gate/plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "evaluation/gate/objects.h"

namespace drover::gate {
namespace {

using enum api::GatePhase;

// A gate whose plans are carried out.
class GatePlan : public testing::Test {
 protected:
  GatePlan() {
    seen.gate = {.metadata = {.name = "g", .ns = "ns", .uid = "u", .generation = 1},
                 .spec = {.model = "chat", .candidate = "v2", .tasks = {"t"}, .max_drop = 0.1}};
    seen.rewrite_is_current = true;
  }

  api::GateSpec& edit() {
    ++seen.gate.metadata.generation;
    return seen.gate.spec;
  }
  const api::GateStatus& status() const { return seen.gate.status; }

  // Until it rests, which it must.
  api::GatePhase settle() {
    for (int pass = 0; pass < 10; ++pass) {
      const Trial trial = trial_for(seen.gate, weights);
      if (seen.candidate.name != trial.candidate.metadata.name) {
        seen.baseline = {trial.baseline.metadata.name};
        seen.candidate = {trial.candidate.metadata.name};
      }
      const std::string token = watch_token(seen.gate);
      Plan next = plan(seen);
      if (next.status == status()) return status().phase;
      if (next.notice) events.push_back(next.notice->reason);
      seen.gate.status = std::move(next.status);
      if (watch_token(seen.gate) != token) seen.step = seen.recent = {};
    }
    ADD_FAILURE() << "it keeps writing";
    return pending;
  }

  api::GatePhase score(double baseline, double candidate) {
    settle();
    seen.baseline.status = seen.candidate.status = {.state = "Complete", .reason = "Succeeded"};
    seen.baseline.scores = {{"t", "acc", "none", baseline}};
    seen.candidate.scores = {{"t", "acc", "none", candidate}};
    return settle();
  }

  api::GatePhase serve(Traffic traffic, Duration time = 6min) {
    seen.step = traffic;
    seen.now += time;
    return settle();
  }

  std::string targets() const {
    const auto rewrite = rewrite_for(seen.gate, "pool");
    std::string text;
    if (!rewrite) return text;
    for (const auto& target : rewrite->spec.rules.at(0).targets)
      text += fmt::format("{}={} ", target.model_rewrite, target.weight.value_or(0));
    return text;
  }

  void promote_candidate() {
    score(0.8, 0.8);
    for (int step = 0; step < 3; ++step) serve(healthy);
    ASSERT_EQ(status().phase, promoted);
  }

  static constexpr Traffic healthy{{100, 0}, {100, 0}};
  Observed seen;
  std::string weights;
  std::vector<std::string> events;
};

TEST_F(GatePlan, ShiftsInStepsAndThenPromotes) {
  EXPECT_EQ(settle(), evaluating);
  EXPECT_EQ(targets(), "");
  score(0.8, 0.75);
  EXPECT_EQ(targets(), "chat=90 v2=10 ");
  serve(healthy);
  EXPECT_EQ(targets(), "chat=50 v2=50 ");
  serve(healthy);
  EXPECT_EQ(targets(), "v2=100 ");
  EXPECT_EQ(serve({{100, 0}}), promoted);
  EXPECT_EQ(targets(), "v2=100 ");
  EXPECT_EQ(watch_token(seen.gate), "");
  EXPECT_EQ(status().scores.size(), 1);
  EXPECT_THAT(events,
              testing::ElementsAre("Evaluating", "Shifting", "Shifting", "Shifting", "Promoted"));
}

TEST_F(GatePlan, AStepNeedsItsTimeItsRequestsAndNoDoubt) {
  score(1, 1);
  serve(healthy, 4min);
  EXPECT_EQ(status().weight, 10);
  serve({{19, 0}, {200, 0}});
  EXPECT_THAT(status().message, testing::HasSubstr("19 of the 20"));
  serve({{30, 2}, {300, 0}});
  EXPECT_THAT(status().message, testing::HasSubstr("needs more requests"));
  seen.obstacle = {"RewriteRefused", "why"};
  serve(healthy);
  EXPECT_EQ(status().weight, 10);
  seen.obstacle.reset();
  settle();
  serve(healthy, 4min);
  EXPECT_EQ(status().weight, 10) << "the step began again";
  serve(healthy, 2min);
  EXPECT_EQ(status().weight, 50);
}

TEST_F(GatePlan, ARejectedCandidateGetsNothingUntilTheLimitIsEased) {
  EXPECT_EQ(score(0.8, 0.6), rejected);
  EXPECT_EQ(targets(), "");
  edit().max_drop = 0.2;
  EXPECT_EQ(settle(), shifting) << "with the scores that it has";
  edit().max_drop = 0;
  EXPECT_EQ(settle(), rejected);
}

TEST_F(GatePlan, AFailedJobPassesNothingUntilItIsDeleted) {
  settle();
  seen.baseline.status = {.state = "Complete", .reason = "Failed", .message = "no such task"};
  EXPECT_EQ(settle(), failed);
  EXPECT_THAT(status().message, testing::HasSubstr("no such task"));
  seen.baseline.status = {};
  EXPECT_EQ(settle(), evaluating);
}

TEST_F(GatePlan, RollsBackAtOnceAndStaysThereUntilAnEdit) {
  score(1, 1);
  EXPECT_EQ(serve({{5, 5}, {45, 0}}, 1s), rolled_back);
  EXPECT_EQ(targets(), "");
  EXPECT_EQ(serve(healthy), rolled_back);
  edit().rollout.steps = {5, 100};
  settle();
  EXPECT_EQ(targets(), "chat=95 v2=5 ");
}

TEST_F(GatePlan, RollsBackOnASuddenFaultAfterManyGoodRequests) {
  score(1, 1);
  seen.recent = {{10, 10}, {90, 0}};
  EXPECT_EQ(serve({{10'000, 10}, {90'000, 0}}, 1min), rolled_back);
}

TEST_F(GatePlan, TheLastStepComparesWithTheBaselineOfEarlierOnes) {
  score(1, 1);
  serve({{100, 30}, {900, 270}});
  serve({{500, 150}, {500, 150}});
  EXPECT_EQ(serve({{100, 30}}, 1min), shifting);
  EXPECT_EQ(serve({{200, 130}}, 1min), rolled_back);
}

TEST_F(GatePlan, HoldsAtALastStepBelowAHundredAndFollowsEditsOfTheSteps) {
  edit().rollout.steps = {20};
  score(1, 1);
  serve(healthy, 10h);
  EXPECT_EQ(status().weight, 20);
  edit().rollout.steps = {5};
  settle();
  EXPECT_EQ(status().weight, 5);
  edit().rollout.steps = {5, 60};
  serve(healthy);
  EXPECT_EQ(status().weight, 60);
}

TEST_F(GatePlan, OtherWeightsUnderTheSameNameAreEvaluatedBeforeTheyGetTraffic) {
  score(1, 1);
  weights = "v2=s3://other";
  EXPECT_EQ(settle(), evaluating);
  EXPECT_EQ(targets(), "");
}

TEST_F(GatePlan, TheNextCandidateIsComparedWithThePromotedOneAndFallsBackToIt) {
  promote_candidate();
  edit().candidate = "v3";
  EXPECT_EQ(settle(), evaluating);
  EXPECT_EQ(targets(), "v2=100 ");
  EXPECT_EQ(trial_for(seen.gate, "").baseline.spec.model_arg("model"), "v2");
  score(1, 1);
  EXPECT_EQ(targets(), "v2=90 v3=10 ");
  serve({{9, 9}, {80, 0}});
  EXPECT_EQ(targets(), "v2=100 ");
  edit().candidate = "v2";
  EXPECT_EQ(settle(), promoted);
  EXPECT_TRUE(status().scores.empty()) << "they were v3's";
}

TEST_F(GatePlan, ARolloutOutlivesItsJobs) {
  score(1, 1);
  seen.baseline.status = seen.candidate.status = {};
  serve(healthy);
  EXPECT_EQ(status().weight, 50);
}

TEST_F(GatePlan, JobsOfALongNameGetTheQueueAndFitALabel) {
  seen.gate.metadata.name = std::string(41, 'a') + "." + std::string(200, 'b');
  seen.gate.metadata.labels = {{"kueue.x-k8s.io/queue-name", "q"}, {"app", "chat"}};
  const kube::ObjectMeta job = trial_for(seen.gate, "").candidate.metadata;
  EXPECT_THAT(job.name, testing::MatchesRegex("a{41}-candidate-[0-9a-f]{8}"));
  EXPECT_EQ(job.labels, (kube::Labels{{"kueue.x-k8s.io/queue-name", "q"}}));
}

}  // namespace
}  // namespace drover::gate
