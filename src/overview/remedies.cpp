#include "overview/remedies.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/text.h"

namespace drover::overview {
namespace {

// The text may name the objects of the chain: {ns}, {owner} and its {name}, {pod}, {node}, {claim}.
struct Remedy {
  std::string_view reasons;  // With spaces between.
  std::string_view text;
  std::string_view owner_kind;  // If it is only for that kind.
};

// The first that matches counts.
constexpr auto remedies = std::to_array<Remedy>({
    {"ValidationFailed InvalidArtifact UnsupportedScheme",
     "Mend it as the message says: `kubectl -n {ns} edit {owner}`."},
    {"DownloadFailed ArtifactNotFound",
     "Check `artifactURL`, and that the pod can reach it. It is tried again every 30 s at most.",
     "ModelAdapter"},
    {"ArtifactAccessDenied SecretNotFound",
     "Create a Secret with the store's token or keys in {ns}, and name it in "
     "`credentialsSecretRef`."},
    {"NameConflict", "Give the adapter a name that no model of the namespace has."},
    {"NoCandidatePods",
     "Make `podSelector` match Ready pods of {ns}, or set `baseModel` to a Playground's served "
     "name and leave the selector out."},
    {"BaseModelMismatch", "Set `baseModel` to a name that the pods list in /v1/models."},
    {"LoraNotEnabled",
     "Run `kubectl -n {ns} annotate {owner} drover.dev/lora=true --overwrite`, which replaces its "
     "pods."},
    {"LoraDisabled",
     "Start the engine with --enable-lora, and vLLM with VLLM_ALLOW_RUNTIME_LORA_UPDATING=True. A "
     "Playground needs only the annotation drover.dev/lora=true."},
    {"RankTooHigh", "Raise the engine's --max-lora-rank, or use an adapter of a lower rank."},
    {"SidecarRequired",
     "Add `drover sidecar` to the pods, as the annotation drover.dev/lora=true does for a "
     "Playground, or give a path that the engine can open."},
    {"NoFreeSlot",
     "Raise the engine's --max-cpu-loras, add pods, or let adapters share slots with the "
     "annotation drover.dev/on-demand=true."},
    {"EngineUnreachable",
     "Check the pods' label model.aibrix.ai/port, and that no NetworkPolicy keeps Drover from it."},
    {"Unauthorized", "Put the engine's key under `api-key` in `additionalConfig`."},
    {"LoadTimeout", "Give it longer with the annotation drover.dev/load-timeout, such as 10m."},
    {"ModelAdapterLoadingError", "The engine refused it; its log has the whole cause."},
    {"NotInPool", "Create an InferencePool that selects the pod: routers reach no other."},

    {"Suspended", "Set `spec.suspend` to false."},
    {"Queued", "Wait for quota. `kubectl -n {ns} get workloads` shows what is ahead of it."},
    {"Cancelled", "To run it again, delete it and create it without drover.dev/cancel."},
    {"PermissionRefused",
     "Have the cluster's operator allow that, or take `allowOnline` or `allowCodeExecution` out."},
    {"OutOfMemory", "Raise `pod.container.resources`, or lower `batchSize`.", "LMEvalJob"},
    {"TimedOut", "Raise the annotation drover.dev/timeout, or lower `limit`, and create it again."},
    {"Blocked CannotQueue", "Remove the obstacle that the message names; the job then goes on."},
    {"Rejected",
     "Name a better `candidate`, or raise `maxDrop`, which reuses the scores. `kubectl -n {ns} "
     "describe {owner}` has them all."},
    {"RolledBack",
     "Find out why the candidate's requests fail. Any edit starts the rollout again."},
    {"GateFailed NotComparable", "Delete the job that is at fault, or edit the gate."},
    {"Conflict", "Delete one of the two gates: a model can have only one."},
    {"Rewritten", "Remove the other InferenceModelRewrite, or the rule for this name."},
    {"PoolNotFound", "Name the model's InferencePool in `spec.pool`."},
    {"RewriteRefused TargetNotFound",
     "Check the rewrite's `poolRef` and targets: `kubectl -n {ns} describe "
     "inferencemodelrewrites.llm-d.ai {name}`."},
    {"KindMissing", "Install the CRDs with `drover crds --install`."},

    {"NoController",
     "Start `drover run` with that component in --components; `capacity` comes with --catalog. "
     "With the chart, turn it on in `components`. If it should be running, see its log."},
    {"ActuationMissing",
     "Add `actuation` to the --components of `drover run`, or to the chart's `components`."},
    {"NoRouter",
     "Start `drover run` with `gateway` or `picker` in --components, or turn one on in "
     "the chart's `components`. If one runs, it may lack the right to write its Lease."},
    {"ModelNotFound",
     "Create that OpenModel, or mend the claim: `kubectl get openmodels` lists them."},
    {"InvalidModel", "Mend the OpenModel as the message says, with `kubectl edit openmodel`."},
    {"RuntimeNotFound InvalidRuntime PresetNotFound",
     "Mend `backendRuntimeConfig` or the BackendRuntime. The built-in ones are vllm, sglang, "
     "llamacpp, tgi, ollama and tensorrt-llm."},
    {"UnknownFlavor FlavorRemoved",
     "Make `inferenceFlavors` list only flavors that the OpenModel has, or restore the flavor."},
    {"InvalidSpec InvalidAnnotation Refused",
     "Mend what the message names: `kubectl -n {ns} edit {owner}`."},
    {"LeaderWorkerSetMissing", "Install LeaderWorkerSet, which runs replicas of several hosts."},
    {"NameInUse", "Delete the object that has the name, or choose another name."},
    {"QuotaExceeded",
     "Raise the quota or ask for less: `kubectl -n {ns} describe resourcequota`. An update needs "
     "room for one more pod."},
    {"PodSecurity", "Mend the pod as the message says, or relax the Pod Security level of {ns}."},
    {"ScaledToZero",
     "Run `kubectl -n {ns} scale {owner} --replicas=1`, or set `elasticConfig.minReplicas` to 0 so "
     "that requests wake it."},
    {"NotClaimed", "Create a Playground that claims it, or look in other namespaces with -A."},
    {"NoPods", "Create pods with those labels, scale their Deployment up, or mend the selector."},
    {"NoRequester", "Scale its requesters' Deployment up."},
    {"Drained", "Remove that annotation from the pod {pod}."},

    {"TokenRequired TokenRejected",
     "Put a valid token under the key HF_TOKEN of the Secret modelhub-secret in {ns}, or of one "
     "that the annotation drover.dev/token-secret names."},
    {"LicenseNotAccepted", "Accept the model's licence on its page, with the token's account."},
    {"AccessDenied",
     "Name a Secret with the bucket's keys in the annotation drover.dev/token-secret, or an "
     "account "
     "in drover.dev/service-account."},
    {"ModelFilesNotFound", "Check the id, revision and file names in the OpenModel's `source`."},
    {"DownloadFailed", "Check that the node can reach the source, and has room on its disk."},
    {"ImagePullFailed",
     "Check the image's name and tag. A private one needs a pull Secret, as in the annotation "
     "drover.dev/image-pull-secrets. Drover's own is the --image of `drover run`, or the chart's "
     "`image`."},
    {"CannotStart",
     "Check the container's command, and create any Secret or ConfigMap that it names."},
    {"OutOfMemory",
     "Raise its memory limit, or shorten the context that the engine keeps room for."},
    {"EngineCrashing PodFailed",
     "Mend what its log complains of, often an argument or too little GPU memory. For all of it: "
     "`kubectl -n {ns} logs {pod} --all-containers`."},
    {"NotReady", "Check its log, and that the readiness probe asks the port that it listens on."},
    {"Evicted", "Give it a node with more disk or memory, or raise its requests to what it uses."},
    {"VolumeMissing", "Create the claim, Secret or ConfigMap in {ns}, or mend its name."},
    {"ActuationFailed",
     "Mend what the message names. `kubectl -n {ns} get events` has the engine's earlier "
     "failures."},

    {"NoFreeGPU",
     "Free GPUs or add a node, ask for fewer, or give the model a further flavor. With "
     "`elasticConfig.minReplicas: 0`, models take turns."},
    {"WaitingForTurn", "Wait: a model that is idle, or has had its turn, gives up its GPUs."},
    {"NoRoom", "Ask for less of what is short, or add a node."},
    {"NoMatchingNode",
     "Add a node with the labels that the pod or its flavor selects, or mend those: `kubectl get "
     "nodes --show-labels`."},
    {"UntoleratedTaint",
     "Tolerate the taint, for a Playground with the annotation drover.dev/tolerations; or, if it "
     "is other nodes that it should run on, check its selector."},
    {"NodeCordoned", "Open a node with `kubectl uncordon`."},
    {"NoScheduler", "Check that the scheduler in the pod's `schedulerName` runs."},
    {"SchedulingGated", "Whoever set the gate must lift it."},
    {"SoldOut",
     "Let the NodePool use more instance types, zones or capacity types, or give the model a "
     "further flavor. Each offering is tried again after its backoff."},
    {"ClaimRefused LaunchFailed",
     "See Karpenter's log and the cloud's quota, and check the NodePool's class."},
    {"BadMachine", "Check the nodes' image, device plugin and startup taints."},
    {"PoolLimit", "Raise the NodePool's `limits`, or scale other models down."},
    {"NoNodePool", "Create a NodePool, and check that its condition Ready is True."},
    {"NoMachineFits", "Ask for less, or widen the NodePool's requirements or the catalogue."},
    {"Unschedulable Unwritable", "`kubectl -n {ns} describe pod {pod}` has the whole verdict."},
    {"NodeNotReady NodePressure",
     "See `kubectl describe node {node}`. If the machine is lost, delete the node to have its pods "
     "replaced."},
    {"NodeGone", "Wait: Kubernetes removes the pod within a minute or two."},
    {"Launching Booting Initializing",
     "Wait. A claim of Drover's that misses its deadline is replaced. `kubectl describe nodeclaim "
     "{claim}` shows its progress."},
    {"Unknown", "Ask for the right to list pods in {ns}."},
});

std::string_view last_name(const Finding& found, std::string_view kind, std::string_view fallback) {
  const auto backwards = found.chain | std::views::reverse;
  const auto link = std::ranges::find(backwards, kind, &Link::kind);
  return link != backwards.end() ? std::string_view(link->name) : fallback;
}

// The last object of the chain that a user wrote, and so may edit.
Link owner_in(const Finding& found) {
  constexpr auto kinds = std::to_array<std::string_view>(
      {"Playground", "ModelAdapter", "LMEvalJob", "QualityGate", "InferenceModelRewrite"});
  Link owner = found.chain.empty() ? Link() : found.chain.front();
  for (const Link& link : found.chain) {
    if (std::ranges::contains(kinds, link.kind) ||
        (link.kind == "Service" && owner.kind != "Playground"))
      owner = link;
  }
  return owner;
}

}  // namespace

std::string remedy_for(const Finding& found) {
  const Link owner = owner_in(found);
  const auto* remedy = std::ranges::find_if(remedies, [&](const Remedy& each) {
    return (each.owner_kind.empty() || each.owner_kind == owner.kind) &&
           std::ranges::contains(split(each.reasons, ' '), found.reason);
  });
  std::string_view text = remedy != remedies.end() ? remedy->text : "";
  if (text.empty() && found.state == State::starting) text = "Wait: nothing has gone wrong so far.";
  if (text.empty() && found.state == State::failing) {
    text = owner.kind == "LMEvalJob"
               ? "Mend what the message names. An edit of its spec runs it again."
               : "`kubectl -n {ns} describe {owner}` has its conditions and Events.";
  }
  std::string kind = owner.kind == "Service" ? "isvc" : owner.kind;
  std::ranges::transform(kind, kind.begin(), to_lower);
  const auto namespaced = std::ranges::find_if_not(found.chain, &std::string::empty, &Link::ns);
  return fmt::format(fmt::runtime(text),
                     fmt::arg("ns", namespaced != found.chain.end() ? namespaced->ns : "default"),
                     fmt::arg("owner", kind + "/" + owner.name), fmt::arg("name", owner.name),
                     fmt::arg("pod", last_name(found, "Pod", "POD")),
                     fmt::arg("node", last_name(found, "Node", "NODE")),
                     fmt::arg("claim", last_name(found, "NodeClaim", "CLAIM")));
}

}  // namespace drover::overview
