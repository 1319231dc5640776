#include <gmock/gmock.h>

#include "evaluation/kueue/manifest.h"
#include "evaluation/kueue/placement.h"
#include "tests/unit/evaluation/scene.h"

namespace drover::evaluation {
namespace {

std::string told(const Scene& scene, std::string_view type) {
  const kueue::Workload workload = scene.next().the_workload();
  const kube::Condition* found = kube::find_condition(workload.status.conditions, type);
  return found ? fmt::format("{} {}", found->status, found->reason) : "";
}

TEST(QueuedPlan, DoesKueuesDuties) {
  const Scene waiting = Scene().workload().next().next();
  const Scene running = Scene().admitted().running().next();
  const Scene evicted = running.condition("Evicted", true, "Preempted");
  const Scene finished = running.exited(0).next();
  const std::string_view deleted = "metadata: {deletionTimestamp: '2030-01-01T11:59:00Z'}";
  const std::string_view older = "metadata: {annotations: {drover.dev/evaluation-run: older}}";
  const std::string_view moved = "metadata: {labels: {kueue.x-k8s.io/queue-name: other}}";
  const std::string_view stop = "update job, delete pod, Suspended/Queued";
  const auto kueue_is = [](kueue::View::State state) {
    return [state](Observed& seen) { seen.kueue = {state}; };
  };
  const std::vector<PlanCase> cases{
      {"queues", Scene().queued(), "create workload"},
      {"queues whatever suspend says", Scene().queued().job("spec: {suspend: true}"),
       "create workload"},
      {"validates first", Scene().queued().seeing([](Observed& seen) {
         seen.launch = {.objection = Objection{"InvalidSpec", "no"}};
       }),
       "Complete/InvalidSpec"},
      {"waits for a priority class",
       Scene().queued().job("metadata: {labels: {kueue.x-k8s.io/priority-class: high}}"),
       "Suspended/CannotQueue"},
      {"waits for discovery", running.seeing(kueue_is(kueue::View::State::unknown)), ""},
      {"waits for Kueue", Scene().queued().seeing(kueue_is(kueue::View::State::unusable)),
       "Suspended/Queued"},
      {"lets a pod outlive Kueue", running.seeing(kueue_is(kueue::View::State::unusable)),
       "Running/Running"},
      {"suspends until admitted", Scene().workload(), "Suspended/Queued, update job"},
      {"rests in the queue", waiting, ""},
      {"waits for admission checks", waiting.condition("QuotaReserved", true), "Suspended/Queued"},
      {"creates the pod first", waiting.admitted(), "create pod, update job"},
      {"rests while it runs", running, ""},
      {"stops a pod that has no Workload", Scene().queued().running(), stop},
      {"stops an evicted pod", evicted, stop},
      {"keeps the quota while it terminates", evicted.next().terminating().next(), ""},
      {"releases it when it has ended", evicted.next().terminating().next().exited(143),
       "release quota"},
      {"releases it once", waiting.admitted().condition("Evicted", true).next().next(), ""},
      {"frees the quota before the status", running.exited(0),
       "finish workload, Complete/Succeeded, unpin workload"},
      {"and before the log",
       running.exited(0).seeing([](Observed& seen) { seen.log_done = false; }),
       "finish workload, unpin workload"},
      {"but after the sidecars", running.main("Running", "{terminated: {exitCode: 0}}"),
       "Complete/Succeeded"},
      {"keeps a finished Workload", finished, ""},
      {"unsuspends a job that ran first", finished.job("spec: {suspend: true}"), "update job"},
      {"replaces it for a rerun", Scene().condition("Finished", true).workload(older),
       "unpin workload, delete workload"},
      {"ends with a Workload that has", waiting.condition("Finished", true, "FailedToStart"),
       "Complete/WorkloadFinished, unpin workload"},
      {"updates a waiting one in place", waiting.workload(older), "update workload"},
      {"replaces an admitted one", waiting.admitted().workload(older),
       "unpin workload, delete workload"},
      {"and a deactivated one", waiting.workload(older).workload("spec: {active: false}"),
       "unpin workload, delete workload"},
      {"and one that asks for less than its pod",
       waiting.admitted().workload("spec: {podSets: [{name: main}]}"),
       "unpin workload, delete workload, update job"},
      {"stops the pod for a new time limit",
       running.job("metadata: {labels: {kueue.x-k8s.io/max-exec-time-seconds: '9'}}"), stop},
      {"and for a deleted Workload", running.workload(deleted), stop},
      {"which it then lets go", waiting.workload(deleted), "unpin workload"},
      {"follows the queue label", waiting.job(moved), "follow labels"},
      {"unless quota is reserved", running.job(moved), ""},
      {"leaves the queue with the label", running.job("metadata: {labels: null}"),
       "unpin workload, delete workload, Running/Running"},
      {"holds a deleted job's quota while its pod runs", running.job(deleted), "delete pod"},
      {"then frees it", waiting.admitted().job(deleted), "finish workload, unpin workload"},
      {"then lets the job go", waiting.admitted().job(deleted).next(), "let job go"},
      {"sweeps after a job that is gone", waiting.without_job(), "finish workload, unpin workload"},
      {"discards a duplicate", running.seeing([](Observed& seen) {
         const auto twin = Scene::stored<kueue::Workload>(Scene::child("a"));
         seen.kueue.workloads.insert(seen.kueue.workloads.begin(), twin);
       }),
       "delete workload"},
  };
  for (const PlanCase& each : cases) EXPECT_EQ(each.scene.writes(), each.writes) << each.name;
}

TEST(QueuedPlan, TellsKueueTheTruth) {
  const Scene running = Scene().admitted().running();
  const auto evicted = [](std::string_view why) {
    return Scene().admitted().condition("Evicted", true, why);
  };
  const Scene unready = running.next().pod("status: {conditions: null}");
  EXPECT_EQ(told(running.exited(0), "Finished"), "True Succeeded");
  EXPECT_EQ(told(running.exited(1), "Finished"), "True Failed");
  EXPECT_EQ(told(Scene().admitted().state("Cancelled"), "Finished"), "True Failed");
  EXPECT_EQ(told(evicted("Preempted"), "Requeued"), "True Preempted");
  EXPECT_EQ(told(evicted("NodeFailures"), "Requeued"), "True NodeFailures");
  EXPECT_EQ(told(evicted("PodsReadyTimeout"), "Requeued"), "False PodsReadyTimeout");
  EXPECT_EQ(told(evicted("DeactivatedDueToRequeuingLimitExceeded"), "Requeued"),
            "False Deactivated");
  EXPECT_EQ(told(running, "PodsReady"), "True Started");
  EXPECT_EQ(told(unready, "PodsReady"), "False WaitForRecovery");
  EXPECT_EQ(told(unready.next().running(), "PodsReady"), "True Recovered");

  const auto released = evicted("Preempted")
                            .workload("status: {accumulatedPastExecutionTimeSeconds: 5}")
                            .next()
                            .the_workload();
  EXPECT_EQ(released.seconds_run(), 3605);
  EXPECT_FALSE(released.status.admission || released.holds_quota() || released.is("Admitted"));
}

TEST(Workload, IsNamedAsKueueWouldNameIt) {
  EXPECT_EQ(kueue::workload_name({.name = "demo", .uid = "00000000-0000-0000-0000-000000000001"}),
            "lmevaljob-demo-4d3ec");
  EXPECT_EQ(kueue::workload_name({.name = std::string(253, 'a')}).size(), 253);
}

TEST(Workload, TakesTheDefaultPriorityAndTheLastOfRepeatedVariables) {
  kueue::Catalog catalog;
  catalog.pod_classes.put({{.name = "usual"}, 3, true});
  catalog.pod_classes.put({{.name = "other"}, 1, false});
  const Scene scene = Scene().queued().annotated("{provreq.kueue.x-k8s.io/size: big}");
  const auto pod = from_yaml(
      "spec: {containers: [{env: [{name: A, value: x}, {name: B}, {name: A, value: z}]}]}");
  const boost::json::value made =
      kueue::manifest(scene.the_job(), "run", pod.as_object(), {.catalog = &catalog}).value();
  EXPECT_EQ(made.at_pointer("/spec/priorityClassRef"),
            from_yaml("{group: scheduling.k8s.io, kind: PriorityClass, name: usual}"));
  EXPECT_EQ(made.at_pointer("/spec/priority"), 3);
  EXPECT_EQ(made.at_pointer("/spec/podSets/0/template/spec/containers/0/env"),
            from_yaml("[{name: B}, {name: A, value: z}]"));
  EXPECT_EQ(made.at_pointer("/metadata/annotations/provreq.kueue.x-k8s.io~1size"), "big");
}

TEST(Placement, KeepsAffinityGatesForATopologyAndWaitsForAFlavor) {
  const kueue::Workload workload =
      Scene()
          .workload(
              "status: {admission: {clusterQueue: a.b, podSetAssignments: "
              "[{flavors: {cpu: fast}, topologyAssignment: {}}]}}")
          .the_workload();
  const boost::json::object pod = from_yaml("spec: {affinity: {mine: 1}}").as_object();
  kueue::Catalog catalog;
  EXPECT_EQ(kueue::place(pod, workload, catalog).error().cause, Cause::not_found);
  catalog.flavors.put({{.name = "fast"}, {{{"speed", "high"}}}});
  const boost::json::value placed = kueue::place(pod, workload, catalog).value();
  EXPECT_EQ(placed.at("spec"),
            from_yaml("{affinity: {mine: 1}, nodeSelector: {speed: high}, tolerations: [], "
                      "schedulingGates: [{name: kueue.x-k8s.io/topology}]}"));
  EXPECT_EQ(placed.at_pointer("/metadata/labels"),
            from_yaml("{kueue.x-k8s.io/podset: main, kueue.x-k8s.io/local-queue-name: evals}"));
}

}  // namespace
}  // namespace drover::evaluation
