#include <gmock/gmock.h>

#include "evaluation/metrics.h"
#include "tests/unit/evaluation/scene.h"

namespace drover::evaluation {
namespace {

using testing::HasSubstr;

auto launching(Launch launch) {
  return [launch = std::move(launch)](Observed& seen) { seen.launch = launch; };
}

void with_resume_claim(Observed& seen) {
  seen.resume_claim = Scene::stored<Claim>(Scene::child("demo-cache"));
}

void check_all(const std::vector<PlanCase>& cases) {
  for (const PlanCase& each : cases) EXPECT_EQ(each.scene.writes(), each.writes) << each.name;
}

TEST(JobPlan, StartsSuspendsAndCancels) {
  const Scene fresh;
  const Scene running = fresh.running();
  const auto blocked_long = [](Observed& seen) { seen.blocked_since = seen.now - 1h; };
  const auto refused = [](const std::string& message, bool is_final) {
    return [=](Observed& seen) { seen.refusal = {message, is_final, seen.now + 1s}; };
  };
  check_all({
      {"begins a run", fresh.job("metadata: {annotations: null, finalizers: null}"), "update job"},
      {"takes no copied record for its own", fresh.record("job: other"), "update job"},
      {"creates the pod before any other write", fresh, "create pod"},
      {"is new without timestamps", fresh.job("status: {state: Complete}"), "create pod"},
      {"adopts its pod after a crash", fresh.pod(), "Scheduled/Starting"},
      {"suspends a new job", fresh.job("spec: {suspend: true}"), "Suspended/Suspended"},
      {"suspends a running job", running.job("spec: {suspend: true}"),
       "update job, delete pod, Suspended/Suspended"},
      {"resumes", fresh.state("Suspended"), "create pod"},
      {"resumes only once the old pod is gone", running.state("Suspended").terminating(),
       "New/Pending"},
      {"validates when it resumes",
       fresh.state("Suspended").seeing(launching({.objection = Objection{"InvalidSpec", "no"}})),
       "Complete/InvalidSpec"},
      {"cancels by status", running.state("Cancelled"), "Complete/Cancelled"},
      {"cancels by annotation", running.annotated("{drover.dev/cancel: 'True'}"),
       "Complete/Cancelled"},
      {"then stops the pod", running.state("Complete", "Cancelled"), "delete unchanged pod"},
      {"waits for a volume", fresh.seeing(launching({.obstacle = "no claim"})), "New/Blocked"},
      {"but not for ever", fresh.seeing(launching({.obstacle = "no claim"})).seeing(blocked_long),
       "Complete/CannotStart"},
      {"waits out a quota", fresh.seeing(refused("exceeded quota", false)).seeing(blocked_long),
       "New/Blocked"},
      {"fails for an invalid pod", fresh.seeing(refused("invalid", true)), "Complete/InvalidSpec"},
      {"names a bad annotation", fresh.annotated("{drover.dev/retries: '-1'}"), "New/Blocked"},
      {"which ends no running job", running.annotated("{drover.dev/timeout: x}"),
       "Running/Running"},
  });
}

TEST(JobPlan, TellsTheOutcomeFromThePod) {
  const Scene running = Scene().running();
  const Scene starting = Scene().state("Scheduled");
  const std::string_view retry = "update job, delete pod, New/PodMissing";
  const auto init = [&](std::string_view statuses) {
    return starting.pod(
        fmt::format("status: {{phase: Failed, initContainerStatuses: {}}}", statuses));
  };
  const auto asking = [&](std::string identity) {
    return running.pod("metadata: {annotations: {drover.dev/model-identity: old}}")
        .seeing(
            [identity = std::move(identity)](Observed& seen) { seen.model_identity = identity; });
  };
  const Scene pulling = starting.main("Pending", "{waiting: {reason: ImagePullBackOff}}");
  const Scene stranded = starting.pod(
      "status: {conditions: [{type: PodScheduled, status: 'False', "
      "message: 1 node(s) had volume node affinity conflict}]}");
  check_all({
      {"succeeds", running.exited(0), "Complete/Succeeded"},
      {"succeeds before it was seen to run", starting.exited(0), "Complete/Succeeded"},
      {"succeeds while it is being suspended",
       running.job("spec: {suspend: true}").exited(0).terminating(), "Complete/Succeeded"},
      {"waits for the log", running.exited(0).seeing([](Observed& it) { it.log_done = false; }),
       ""},
      {"fails", running.exited(1), "Complete/ContainerFailed"},
      {"does not retry for want of memory",
       running.main("Failed", "{terminated: {exitCode: 137, reason: OOMKilled}}"),
       "Complete/OutOfMemory"},
      {"fails with its init container",
       init("[{name: driver, state: {terminated: {exitCode: 2}}}]"), "Complete/ContainerFailed"},
      {"retries an interrupted one", init("[{name: driver, state: {terminated: {exitCode: 137}}}]"),
       retry},
      {"bears a failed pull", pulling.pod("status: {startTime: '2030-01-01T11:59:00Z'}"),
       "Scheduled/CannotStart"},
      {"for a while", pulling, "Complete/CannotStart"},
      {"but no bad name",
       starting.main("Pending", "{waiting: {reason: InvalidImageName}}")
           .pod("status: {startTime: '2030-01-01T11:59:00Z'}"),
       "Complete/CannotStart"},
      {"retries a signalled harness", running.exited(143), retry},
      {"retries an eviction", running.exited(1).pod("status: {reason: Evicted}"), retry},
      {"retries a drain", running.terminating(), "update job, New/PodMissing"},
      {"retries a missing pod", Scene().state("Running"), "update job, New/PodMissing"},
      {"takes no eviction that never came for one",
       running.pod("status: {conditions: [{type: DisruptionTarget, status: 'True'}]}"),
       "Running/Running"},
      {"counts a loss once", running.terminating().next(), ""},
      {"also after a crash between its two writes, and even if it was the last",
       running.terminating().record("{lost: 5, counted: '2030-01-01T11:00:00Z'}"),
       "New/PodMissing"},
      {"gives up a pod on a dead node", running.terminating("11:59:00").next(), "abandon pod"},
      {"retries at once at first", Scene().state("Running").next(), "create pod"},
      {"and later after a pause", Scene().state("Running").record("lost: 1").next(), ""},
      {"runs out of retries", running.exited(143).record("lost: 5"), "Complete/RetriesExhausted"},
      {"waits for a node", stranded, "Scheduled/Unschedulable"},
      {"gives up a cache that no node reaches", stranded.seeing(with_resume_claim),
       "update job, delete cache, delete pod, New/PodMissing"},
      {"or that is never mounted",
       starting
           .pod("status: {startTime: '2030-01-01T11:00:00Z', initContainerStatuses: "
                "[{name: driver, state: {waiting: {reason: PodInitializing}}}]}")
           .seeing(with_resume_claim),
       "update job, delete cache, delete pod, New/PodMissing"},
      {"starts again for another model", asking("new"), "update job, delete pod, New/ModelChanged"},
      {"once", asking("new").next().terminating(), ""},
      {"goes on with the same", asking("old"), "Running/Running"},
      {"has time left", running.annotated("{drover.dev/timeout: 90m}"), "Running/Running"},
      {"counts the time of earlier pods",
       running.annotated("{drover.dev/timeout: 90m}").record("seconds: 1800"), "Complete/TimedOut"},
  });
}

TEST(JobPlan, RerunsRestsAndCleansUp) {
  const Scene done = Scene().running().exited(0).next();
  const Scene theirs = done.annotated("{drover.dev/evaluation-record: null}");
  const std::string_view edit = "{metadata: {generation: 2}, spec: {limit: '3'}}";
  const std::string_view deleted = "metadata: {deletionTimestamp: '2030-01-01T11:59:00Z'}";
  const std::string_view strange = "metadata: {ownerReferences: null}";
  const std::string_view pruned = "status: {conditions: null, observedGeneration: null}";
  const Scene lingering = done.main("Running", "{terminated: {exitCode: 0}}");
  check_all({
      {"rests", done, ""},
      {"rests under a CRD that prunes", done.job(pruned), ""},
      {"also while it runs", Scene().running().next().job(pruned), ""},
      {"deletes its cache", done.seeing(with_resume_claim), "delete cache"},
      {"lets sidecars end", lingering, ""},
      {"for a while", lingering.job("status: {completeTime: '2030-01-01T11:00:00Z'}"),
       "delete pod"},
      {"reruns after an edit", done.job(edit), "delete pod, New, update job"},
      {"or for other data", done.annotated("{drover.dev/datasets: more}"),
       "delete pod, New, update job"},
      {"not after a suspension",
       done.job(pruned).job("{metadata: {generation: 2}, spec: {suspend: true}}"), ""},
      {"nor for a new way to hash", done.record("hash: older"), ""},
      {"takes no earlier run's results",
       done.job("metadata: {resourceVersion: run-2}").job(edit).next(), "delete pod"},
      {"leaves another operator's finished job", theirs, ""},
      {"until it is edited", theirs.job(edit), "delete pod, New, update job"},
      {"restarts its unfinished one", theirs.running(), "delete pod, New, update job"},
      {"keeps its cancellation", theirs.running().state("Cancelled"), "delete pod, update job"},
      {"deletes the pod with the job", Scene().running().job(deleted), "delete pod, let job go"},
      {"spares a namesake", Scene().running().pod(strange).job(deleted), "let job go"},
      {"also in a rerun", done.pod(strange).job(edit), "New, update job"},
      {"and when cancelled", done.running().state("Complete", "Cancelled").pod(strange), ""},
      {"gives up a gone job's pod on a dead node",
       Scene().running().terminating("11:59:00").without_job(), "abandon pod"},
  });
}

TEST(JobPlan, WritesProgressOnlyWhenDueAndAnEndAtOnce) {
  const Progress progress{.bars = {{"Requesting API", "50%", "1/2", "0:00:01", "0:00:01"}}};
  const Scene moved =
      Scene().running().next().seeing([&](Observed& seen) { seen.progress = &progress; });
  const Scene early = moved.seeing([](Observed& seen) { seen.progress_due = seen.now + 1s; });
  EXPECT_EQ(moved.next().the_job().status.progress_bars, progress.bars);
  EXPECT_EQ(early.writes(), "");
  EXPECT_EQ(early.planned().look_again, Scene::noon() + 1s);
  EXPECT_EQ(early.exited(0).writes(), "Complete/Succeeded");
}

TEST(JobPlan, FallsBackOnTheScoresInTheTerminationMessage) {
  const boost::json::value message(
      api::format_eval_ending({.succeeded = true, .scores = R"({"results":{}})"}));
  const auto end = fmt::format("{{terminated: {{message: {}}}}}", boost::json::serialize(message));
  const api::EvalStatus status = Scene().running().main("Succeeded", end).next().the_job().status;
  EXPECT_EQ(status.reason, "Succeeded");
  EXPECT_EQ(status.results, R"({"results":{}})");
  EXPECT_THAT(status.message, HasSubstr("only the scores"));
}

TEST(JobLog, IsReadWhereverItsPiecesEndAndWithinBounds) {
  using Kind = api::EvalReport::Kind;
  std::string log = std::string(api::eval_report_mark) + std::string(1 << 20, 'x') + '\n';
  for (int i = 0; i < 24; ++i) {
    const api::EvalBar bar{std::to_string(i / 2), "1%", fmt::format("{}/24", i), "0:00:01",
                           "0:00:01"};
    log += api::format_eval_report({.kind = Kind::progress, .bar = bar}) + "\nother output\n";
  }
  log += api::format_eval_report({.kind = Kind::results, .text = "{}"}) + '\n';
  log += "said: " + api::format_eval_report({.kind = Kind::results, .text = "forged"}) + '\n';
  for (const std::size_t size : {7UL, 4096UL, log.size()}) {
    LogReader reader;
    for (std::size_t at = 0; at < log.size(); at += size)
      reader.feed(std::string_view(log).substr(at, size));
    const Progress& read = reader.progress();
    ASSERT_EQ(read.bars.size(), 10);
    EXPECT_EQ(read.bars.front().count + " " + read.bars.back().count, "5/24 23/24");
    EXPECT_EQ(read.results, "{}");
  }
}

TEST(JobMetrics, AreBoundedAndHoldNoSecret) {
  Metrics metrics;
  JobMetrics counted(metrics);
  api::LMEvalJob job = Scene().the_job();
  job.spec.model_args = {{"base_url", "https://me:secret@host:1/secret?key=secret"}};
  for (int i = 0; i < 1500; ++i) job.spec.task_list.task_names.push_back(std::to_string(i));
  counted.count_start(job);
  const std::string page = metrics.page();
  EXPECT_THAT(page, HasSubstr(R"(base_url="https://host:1")"));
  EXPECT_THAT(page, HasSubstr(R"(task="other"} 501)"));
  EXPECT_FALSE(page.contains("secret"));
}

}  // namespace
}  // namespace drover::evaluation
