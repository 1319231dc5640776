#include "overview/explain.h"

#include <gmock/gmock.h>

#include "overview/screen.h"
#include "tests/unit/overview/scene.h"

namespace drover::overview::scene {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Case {
  std::string_view name;
  std::vector<Object> objects;
  std::string_view verdict;  // The state, the reason and the kinds of the chain.
  std::string_view saying;   // Somewhere in the text.
  std::vector<std::string> forbidden;
};

void expect_all(std::string_view asked, const std::vector<Case>& cases) {
  for (const Case& c : cases) {
    SCOPED_TRACE(c.name);
    const Explanation told = diagnose(cluster(c.objects, c.forbidden), asked).value().explanation;
    std::string verdict =
        fmt::format("{} {}:", boost::describe::enum_to_string(told.state, ""), told.reason);
    for (const Link& link : told.chain) verdict += " " + link.kind;
    EXPECT_EQ(verdict, c.verdict);
    EXPECT_THAT(told.remedy + told.message + format_explanation(told, {}), HasSubstr(c.saying));
    if (told.state == State::failing) {
      EXPECT_THAT(told.remedy, Not(HasSubstr("has its conditions")))
          << "it has no remedy of its own";
    }
  }
}

Object objecting(const std::string& reason, const std::string& message) {
  return playground().with(says("Progressing", "False", reason, message));
}

Object unscheduled(const std::string& verdict) {
  return pod()
      .with("spec: {nodeName: ''}")
      .with(says("PodScheduled", "False", "Unschedulable", verdict + " preemption: not helpful"));
}

Object gated(const std::string& no_capacity = "") {
  return pod().with(fmt::format(
      "spec: {{nodeName: '', schedulingGates: [{{name: drover.dev/capacity}}]}}, metadata: "
      "{{annotations: {{drover.dev/no-capacity: '{}'}}}}",
      no_capacity));
}

std::string runner(const std::string& status) {
  return fmt::format("status: {{containerStatuses: [{{name: model-runner, {}}}]}}", status);
}

std::string loader(const std::string& status) {
  return fmt::format("status: {{initContainerStatuses: [{{name: model-loader, {}}}]}}", status);
}

std::string crash(const std::string& reason = "Error") {
  return runner(fmt::format(
      "restartCount: 3, state: {{waiting: {{reason: CrashLoopBackOff}}}}, lastState: {{terminated: "
      "{{exitCode: 2, reason: {}, message: bad flag}}}}",
      reason));
}

Object claim() { return object(api::NodeClaim::resource, "c"); }

Object our_claim() {
  return claim().with(
      "metadata: {labels: {drover.dev/nodepool: p}, annotations: {drover.dev/pods: 'x,chat-1'}}");
}

Object warning(const std::string& reason, const std::string& message) {
  return object(Warning::resource, "e")
      .with(
          fmt::format("involvedObject: {{uid: chat-1}}, reason: {}, message: {}", reason, message));
}

TEST(Explain, SaysSoWhenAllIsWell) {
  expect_all(
      "chat",
      {{"serving", {playground(), ready_pod()}, "serving : Playground Pod Node", "is serving."},
       {"at zero", {at_zero()}, "asleep AtZero: Playground", "next request starts it"},
       {"asleep", {at_zero(), sleeper()}, "asleep Asleep: Playground Pod Node", "sleeps on a"},
       {"awake",
        {playground(), requester().with(says("Ready", "True")), provider()},
        "serving : Playground Pod Pod Node",
        "1 of 1"},
       {"being updated",
        {playground(), ready_pod(), pod("chat-2")},
        "serving Updating: Playground Pod Node"},
       {"on a worse flavor",
        {playground().with(says("BestFlavor", "False", "FellBack", "h100: sold out")), ready_pod()},
        "serving FellBack: Playground Pod Node",
        "h100: sold out"},
       {"a past crash is forgotten",
        {playground(), ready_pod().with(crash())},
        "serving : Playground Pod Node",
        "3 restarts"},
       {"a cordon harms no running pod",
        {playground(), ready_pod(), node().with("spec: {unschedulable: true}")},
        "serving : Playground Pod Node"}});
}

TEST(Explain, FindsWhatTheControllerObjectsTo) {
  const Object deployment =
      object(Deployment::resource, "chat")
          .with(
              "metadata: {ownerReferences: [{apiVersion: inference.llmaz.io/v1alpha1, kind: "
              "Service, name: chat, controller: true}]}")
          .with(says("ReplicaFailure", "True", "FailedCreate", "forbidden: exceeded quota: gpus"));
  expect_all("chat", {{"no model",
                       {objecting("AbortProcessing", R"(there is no OpenModel "qwen")")},
                       "failing ModelNotFound: Playground OpenModel"},
                      {"a name in use",
                       {objecting("AbortProcessing", "the Service chat exists and is not ours")},
                       "failing NameInUse: Playground"},
                      {"a bad edit while it serves",
                       {objecting("InvalidAnnotation", "drover.dev/turn"), ready_pod()},
                       "degraded InvalidAnnotation: Playground",
                       "kubectl -n team edit playground/chat"},
                      {"an objection to an earlier spec",
                       {objecting("InvalidSpec", "x").with("metadata: {generation: 2}")},
                       "starting Creating: Playground"},
                      {"quota",
                       {objecting("Refused", "exceeded quota"),
                        object(api::InferenceService::resource, "chat"), deployment},
                       "failing QuotaExceeded: Playground Service Deployment",
                       "describe resourcequota"},
                      {"pod security",
                       {objecting("Refused", "violates PodSecurity")},
                       "failing PodSecurity: Playground"},
                      {"an eviction that the next pod does not show",
                       {objecting("Evicted", "low on disk"), pod()},
                       "failing Evicted: Playground Pod Node",
                       "low on disk"},
                      {"scaled down",
                       {playground().with("spec: {replicas: 0}")},
                       "stopped ScaledToZero: Playground",
                       "scale playground/chat --replicas=1"}});
}

TEST(Explain, NoticesThatDroverIsNotRunning) {
  const Object unseen = playground().with("status: {conditions: []}");
  const std::string long_ago = "spec: {renewTime: '2030-01-01T11:00:00.000000Z'}";
  const Object no_lease = node("drover-models");  // A namesake keeps the usual one out.
  const Object slow_server = lease("apiserver-1").with("metadata: {namespace: kube-system}");
  expect_all(
      "chat",
      {{"stopped", {unseen, stopped("models")}, "failing NoController: Playground Controller"},
       {"killed",
        {at_zero(), lease("drover-models").with(long_ago)},
        "failing NoController: Playground Controller",
        "nothing would wake it"},
       {"only our clock is ahead",
        {at_zero(), lease("drover-models").with(long_ago), slow_server.with(long_ago)},
        "asleep AtZero: Playground"},
       {"llmaz runs it",
        {playground().with(says("Available", "True")), no_lease},
        "serving OtherController: Playground"},
       {"it has yet to look", {unseen}, "starting Creating: Playground"},
       {"told by its silence",
        {unseen},
        "failing NoController: Playground Controller",
        "You may not list leases",
        {"leases"}},
       {"what runs goes on",
        {playground(), ready_pod(), stopped("models")},
        "serving : Playground Pod Node",
        "edits will have no effect"},
       {"no router",
        {playground(), ready_pod(), router().with(long_ago)},
        "failing NoRouter: Playground Pod Node Router"},
       {"only another namespace's",
        {at_zero(), router(R"({"version": 1, "namespace": "other"})")},
        "failing NoRouter: Playground Router"},
       {"no buyer",
        {playground(), gated(), stopped("capacity")},
        "failing NoController: Playground Pod Controller",
        "capacity"},
       {"no actuation",
        {playground(), requester(), stopped("actuation")},
        "failing NoController: Playground Pod Controller",
        "actuation"},
       {"a deletion that is stuck",
        {playground().with("metadata: {deletionTimestamp: '2030-01-01T11:56:00Z'}"),
         stopped("models")},
        "failing NoController: Playground Controller",
        "deletion cannot end"}});
}

TEST(Explain, TellsWhyAPodHasNoNode) {
  const std::string no_gpu = "1 Insufficient nvidia.com/gpu, 2 node(s) had untolerated taint.";
  const Object holder = ready_pod("other-1", "other").with(gpus(1));
  const std::string wakes = "spec: {replicas: 1}";
  expect_all(
      "chat",
      {{"GPUs",
        {playground(), unscheduled(no_gpu), holder},
        "failing NoFreeGPU: Playground Pod",
        "GPUs are held by team/other on a"},
       {"another will yield",
        {at_zero().with(wakes), at_zero("other").with(wakes), unscheduled(no_gpu), holder},
        "starting WaitingForTurn: Playground Pod"},
       {"memory",
        {playground(), unscheduled("1 Insufficient memory.")},
        "failing NoRoom: Playground Pod"},
       {"labels",
        {playground(), unscheduled("didn't match Pod's node affinity/selector.")},
        "failing NoMatchingNode: Playground Pod"},
       {"a volume",
        {playground(), unscheduled(R"(persistentvolumeclaim "w" not found.)"), claim()},
        "failing VolumeMissing: Playground Pod"},
       {"every flavor has failed",
        {objecting("NoCapacity", "h100: Insufficient nvidia.com/gpu; a10: none"), unscheduled("x")},
        "failing NoFreeGPU: Playground Pod",
        "a10: none"},
       {"no scheduler",
        {playground(), pod().with("spec: {nodeName: ''}")},
        "failing NoScheduler: Playground Pod"},
       {"Karpenter buys",
        {playground(), unscheduled(no_gpu), claim()},
        "starting Launching: Playground Pod NodeClaim",
        "may be for it"},
       {"not planned yet", {playground(), gated()}, "starting WaitingForMachine: Playground Pod"},
       {"booting",
        {playground(), gated(), our_claim().with(says("Launched", "True"))},
        "starting Booting: Playground Pod NodeClaim",
        "describe nodeclaim c"},
       {"the cloud refuses",
        {playground(), gated(),
         our_claim().with(says("Launched", "Unknown", "LaunchFailed", "quota"))},
        "failing LaunchFailed: Playground Pod NodeClaim"},
       {"sold out",
        {playground(), gated("h100.x1 is unavailable: the claim vanished")},
        "failing SoldOut: Playground Pod"},
       {"a pool's limit",
        {playground(), gated("the pool p would pass its limit of 8 cpu")},
        "failing PoolLimit: Playground Pod"}});
}

TEST(Explain, TellsWhatIsWrongInAPod) {
  const std::string failed =
      R"(metadata: {annotations: {drover.dev/replace-at: x, dual-pods.llm-d.ai/status: '{"Errors": ["no wake"]}'}})";
  expect_all(
      "chat",
      {{"a crash loop",
        {playground(), pod().with(crash())},
        "failing EngineCrashing: Playground Pod Node",
        "exited with code 2 (Error), after 3 restarts"},
       {"one of two",
        {playground().with("spec: {replicas: 2}"), ready_pod(), pod("chat-2").with(crash())},
        "degraded EngineCrashing: Playground Pod Node",
        "logs chat-2"},
       {"the worst pod counts",
        {playground(), pod(), pod("chat-2").with(crash("OOMKilled"))},
        "failing OutOfMemory: Playground Pod Node",
        "| bad flag"},
       {"an image",
        {playground(),
         pod().with(runner("image: x, state: {waiting: {reason: ErrImagePull, message: denied}}"))},
        "failing ImagePullFailed: Playground Pod Node",
        "cannot be pulled: denied"},
       {"a Secret",
        {playground(),
         pod().with(runner("state: {waiting: {reason: CreateContainerConfigError}}"))},
        "failing CannotStart: Playground Pod Node"},
       {"a token",
        {playground(),
         pod().with(loader(
             R"(state: {terminated: {exitCode: 1, message: '{"reason": "TokenRequired", "message": "gated"}'}})"))},
        "failing TokenRequired: Playground Pod Node",
        "HF_TOKEN"},
       {"a download",
        {playground(), pod().with(loader("state: {running: {}}"))},
        "starting Downloading: Playground Pod Node"},
       {"a mount",
        {playground(), pod(), warning("FailedMount", "no such ConfigMap")},
        "failing VolumeMissing: Playground Pod Node"},
       {"a slow start",
        {playground(), pod().with(runner("state: {running: {}}")), warning("Unhealthy", "got 503")},
        "starting EngineStarting: Playground Pod Node",
        "got 503"},
       {"too slow a start",
        {playground(), pod()
                           .with(runner("state: {running: {}}"))
                           .with("metadata: {creationTimestamp: '2030-01-01T10:00:00Z'}")},
        "failing NotReady: Playground Pod Node"},
       {"a dead node under a pod that says it is ready",
        {playground(), ready_pod(), node().with(says("Ready", "Unknown", "", "stopped posting")),
         claim().with("status: {nodeName: a, conditions: [{type: Launched, status: 'True'}, {type: "
                      "Registered, status: 'True'}, {type: Initialized, status: 'True'}]}")},
        "failing NodeNotReady: Playground Pod Node NodeClaim",
        "describe node a"},
       {"no node",
        {playground(), ready_pod().with("spec: {nodeName: b}")},
        "failing NodeGone: Playground Pod"},
       {"a drain",
        {playground(), ready_pod().with("metadata: {annotations: {drover.dev/drain.x: ''}}")},
        "stopped Drained: Playground Pod Node"},
       {"a provider that crashes",
        {playground(), requester(), provider().with(says("Ready", "False")).with(crash())},
        "failing EngineCrashing: Playground Pod Pod Node",
        "logs engine"},
       {"a failed wake",
        {playground(), requester().with(failed)},
        "failing ActuationFailed: Playground Pod Node",
        "no wake"},
       {"a wake", {playground(), requester()}, "starting Waking: Playground Pod Node"}});
}

TEST(Explain, MakesDoWithFewRights) {
  expect_all("chat", {{"no nodes",
                       {playground(), ready_pod()},
                       "serving : Playground Pod",
                       "",
                       {"nodes", "leases"}},
                      {"no pods",
                       {playground().with(says("Available", "True"))},
                       "serving : Playground",
                       "1 of 1",
                       {"pods"}},
                      {"no pods, and trouble",
                       {objecting("EngineCrashing", "exited")},
                       "failing EngineCrashing: Playground",
                       "",
                       {"pods"}}});
}

TEST(Explain, FollowsAnAdapterToItsBase) {
  const std::string lora = "metadata: {annotations: {drover.dev/lora: 'true'}}";
  const Object homeless = adapter().with(says("Ready", "False", "NoCandidatePods", "none"));
  const Object loaded = adapter().with("status: {instances: [chat-1]}");
  const Object bare = object(Pod::resource, "chat-1").with("spec: {nodeName: a}");
  expect_all(
      "sql",
      {{"loaded", {loaded, ready_pod()}, "serving : ModelAdapter Pod Node"},
       {"in no pool",
        {loaded, bare.with(says("Ready", "True"))},
        "failing NotInPool: ModelAdapter Pod Node"},
       {"a status that outlived its pod",
        {loaded, stopped("adapters")},
        "failing NoController: ModelAdapter Controller"},
       {"new weights fail",
        {loaded.with(says("UpToDate", "False", "DownloadFailed", "x")), ready_pod()},
        "degraded DownloadFailed: ModelAdapter Pod Node",
        "artifactURL"},
       {"its own fault",
        {adapter().with(says("Ready", "False", "RankTooHigh", "64"))},
        "failing RankTooHigh: ModelAdapter"},
       {"on demand",
        {adapter().with(says("Ready", "False", "OnDemand")), playground().with(lora), ready_pod()},
        "asleep OnDemand: ModelAdapter"},
       {"its base sleeps",
        {homeless, at_zero().with(lora)},
        "asleep AtZero: ModelAdapter Playground"},
       {"its base crashes",
        {homeless, playground().with(lora), pod().with(crash())},
        "failing EngineCrashing: ModelAdapter Playground Pod Node"},
       {"its base takes none",
        {homeless, playground(), ready_pod()},
        "failing LoraNotEnabled: ModelAdapter Playground",
        "annotate playground/chat"},
       {"its own pods crash",
        {homeless.with("spec: {podSelector: {}}"), bare.with(crash())},
        "failing EngineCrashing: ModelAdapter Pod Node"},
       {"no base", {homeless}, "failing NoCandidatePods: ModelAdapter"}});
}

TEST(Explain, FollowsNamesAndPools) {
  const Object rewrite =
      object(api::InferenceModelRewrite::resource, "r")
          .with(
              "spec: {rules: [{matches: [{model: {value: old}}], targets: [{modelRewrite: qwen, "
              "weight: 9}, {modelRewrite: sql, weight: 1}, {modelRewrite: x, weight: 0}]}]}");
  expect_all(
      "old",
      {{"one target is missing",
        {rewrite, playground(), ready_pod()},
        "degraded TargetNotFound: InferenceModelRewrite",
        "target sql"},
       {"both serve",
        {rewrite, playground(), ready_pod(), adapter().with("status: {instances: [chat-1]}")},
        "serving : InferenceModelRewrite Playground Pod Node"}});
  expect_all("qwen", {{"the best Playground of a served name",
                       {playground("bad"), playground(), ready_pod()},
                       "serving : Playground Pod Node"},
                      {"a model that nobody claims",
                       {object(api::OpenModel::resource, "qwen")},
                       "stopped NotClaimed: OpenModel"}});
  const Object pool = object(api::InferencePool::resource, "own")
                          .with("spec: {selector: {matchLabels: {drover.dev/service: chat}}}");
  expect_all("own",
             {{"no pods", {pool}, "failing NoPods: InferencePool", "drover.dev/service=chat"},
              {"a sleeper", {pool, sleeper()}, "stopped NoRequester: InferencePool Pod Node"},
              {"one of two",
               {pool, ready_pod(), pod("chat-2").with(crash())},
               "degraded EngineCrashing: InferencePool Pod Node"}});
}

TEST(Explain, FollowsEvaluationsAndGates) {
  const Object running = job("Running").with("status: {podName: exam-1}");
  const Object its_pod = ready_pod("exam-1", "none");
  const Object failed = job("Complete").with("status: {reason: Failed, message: no such task}");
  expect_all(
      "exam",
      {{"running", {running, its_pod, at_zero()}, "running Running: LMEvalJob Pod Node"},
       {"its model is broken",
        {running, its_pod, playground(), pod().with(crash())},
        "failing EngineCrashing: LMEvalJob Playground Pod Node",
        "waits for the model qwen"},
       {"queued",
        {job("Suspended").with(says("Complete", "False", "Queued"))},
        "starting Queued: LMEvalJob"},
       {"suspended", {job("Suspended")}, "stopped Suspended: LMEvalJob"},
       {"failed", {failed}, "failing EvaluationFailed: LMEvalJob", "no such task"},
       {"out of memory",
        {failed.with(says("Complete", "True", "OutOfMemory"))},
        "failing OutOfMemory: LMEvalJob",
        "batchSize"},
       {"done", {job("Complete").with("status: {reason: Succeeded}")}, "done Succeeded: LMEvalJob"},
       {"neglected",
        {job(""), stopped("evaluation")},
        "failing NoController: LMEvalJob Controller"}});
  const auto gate = [](const std::string& phase) {
    return object(api::QualityGate::resource, "g")
        .with(
            fmt::format("status: {{phase: {}, candidateJob: exam, observedGeneration: 1}}", phase));
  };
  expect_all(
      "g",
      {{"its job failed",
        {gate("Failed"), failed},
        "failing EvaluationFailed: QualityGate LMEvalJob"},
       {"evaluating", {gate("Evaluating"), running}, "running Evaluating: QualityGate LMEvalJob"},
       {"rejected",
        {gate("Rejected"), stopped("gates")},
        "failing Rejected: QualityGate",
        "maxDrop"},
       {"an obstacle",
        {gate("Pending").with(says("Promoted", "False", "Conflict"))},
        "failing Conflict: QualityGate"},
       {"promoted", {gate("Promoted")}, "done Promoted: QualityGate"}});
}

TEST(Explain, FindsWhatANameMeans) {
  Objects objects = cluster(
      {playground().with("metadata: {annotations: {drover.dev/served-name: pool/Qwen3-8B}}"), pod(),
       object(api::QualityGate::resource, "chat"), adapter(),
       adapter().with("metadata: {namespace: other}")});
  const auto meaning = [&](std::string_view name) {
    const auto found = diagnose(objects, name);
    return found ? found->explanation.kind + " " + found->explanation.name : found.error().message;
  };
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"chat", "playground chat"},
      {"team::chat", "playground chat"},
      {"gate/chat", "gate chat"},
      {"QualityGate.drover.dev/chat", "gate chat"},
      {"pool/Qwen3-8B", "model pool/Qwen3-8B"},
      {"chat-1", "pod chat-1"},
      {"sql", "adapter sql"},
      {"caht", R"(nothing is called "caht" in the namespace team; did you mean chat?)"},
      {"qwen3", R"(nothing is called "qwen3" in the namespace team; did you mean pool/Qwen3-8B?)"},
      {"pod/sql",
       R"(nothing is called "pod/sql" in the namespace team; did you mean adapter/sql?)"},
      {"zebra", R"(nothing is called "zebra" in the namespace team)"},
  };
  for (const auto& [name, expected] : cases) EXPECT_EQ(meaning(name), expected);
  EXPECT_THAT(diagnose(objects, "chat")->explanation.notes,
              testing::ElementsAre("There is also gate/chat."));
  objects.ns.clear();
  EXPECT_EQ(meaning("sql"), R"("sql" is in the namespaces other, team: choose one with -n)");
}

}  // namespace
}  // namespace drover::overview::scene
