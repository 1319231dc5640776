// Pods, and the machines under them.
#include <algorithm>
#include <array>

#include "actuation/pods/marks.h"
#include "api/dual_pods.h"
#include "api/node_labels.h"
#include "base/text.h"
#include "capacity/kinds.h"
#include "kube/json_text.h"
#include "models/replica.h"
#include "overview/trace.h"
#include "workload/dual.h"
#include "workload/marks.h"

namespace drover::overview {
namespace {

constexpr Duration scheduler_patience = 30s;
constexpr Duration actuation_patience = 10s;  // It takes its Lease only once it is needed.
constexpr Duration pairing_patience = 1min;
constexpr Duration longest_usual_start = 30min;

using Reasons = std::initializer_list<std::string_view>;

const Warning* warning_of(const Index& index, const Pod& pod, Reasons reasons) {
  return index.warning_on(pod.metadata, {reasons.begin(), reasons.end()});
}

Finding claim_progress(const api::NodeClaim& claim) {
  struct Stage {
    const char* condition;
    const char* reason;
    const char* message;
  };
  constexpr std::array stages{
      Stage{"Launched", "Launching", "its machine has been ordered, and is not launched yet"},
      Stage{"Registered", "Booting", "its machine is launched, and has not joined the cluster yet"},
      Stage{"Initialized", "Initializing", "its node has joined, and cannot be used yet"}};
  for (const Stage& stage : stages) {
    const kube::Condition* said = kube::find_condition(claim.status.conditions, stage.condition);
    if (said != nullptr && said->status == "True") continue;
    if (said == nullptr || said->message.empty() || said->reason == "AwaitingReconciliation")
      return {State::starting, stage.reason, stage.message};
    const bool has_failed = said->status == "False" || said->reason == "LaunchFailed";
    return {has_failed ? State::failing : State::starting,
            has_failed ? "LaunchFailed" : stage.reason,
            fmt::format("{}: {}", stage.message, said->message)};
  }
  return {};
}

// One that a stock Karpenter is bringing up, for whichever pods.
const api::NodeClaim* claim_of_karpenter(const Index& index) {
  const auto& claims = index.objects->claims;
  const auto found = std::ranges::find_if(claims, [](const api::NodeClaim& claim) {
    return !claim.metadata.labels.contains(capacity::managed::keys::pool) &&
           !claim.metadata.deletion_timestamp &&
           !kube::is_true(claim.status.conditions, "Initialized");
  });
  return found == claims.end() ? nullptr : &*found;
}

Finding trace_gated(const Index& index, const Pod& pod) {
  for (const api::SchedulingGate& gate : pod.spec.scheduling_gates) {
    if (gate.name != workload::marks::gate) {
      return {State::starting, "SchedulingGated",
              fmt::format("it is held by the scheduling gate {}", gate.name)};
    }
  }
  if (const Warning* said =
          warning_of(index, pod, {"ModelNotFound", "UnknownFlavor", "Unwritable"}))
    return {State::failing, said->reason, said->message};
  return {State::starting, "WaitingForMachine", "managed capacity has yet to give it a machine"};
}

Finding trace_unplaced(const Index& index, const Pod& pod) {
  const bool is_gated = !pod.spec.scheduling_gates.empty();
  if (std::ranges::contains(pod.spec.scheduling_gates, workload::marks::gate,
                            &api::SchedulingGate::name) &&
      index.lacks_controller("capacity"))
    return no_controller(index, "capacity");
  if (const auto why = pod.annotation(workload::marks::no_capacity); !why.empty())
    return lack_of_room(std::string(why));
  for (const api::NodeClaim* claim : index.claims_for.all("", pod.metadata.uid)) {
    if (Finding found = trace(index, *claim); found.state <= State::starting) return found;
  }
  if (is_gated) return trace_gated(index, pod);
  const std::string verdict = pod.why_unscheduled();
  if (verdict.empty() && index.age_of(pod.metadata) > scheduler_patience)
    return {State::failing, "NoScheduler", "no scheduler has looked at it"};
  if (verdict.empty()) return {State::starting, "Scheduling", "it is being given a node"};

  Finding found = lack_of_room(verdict);
  const api::NodeClaim* claim = claim_of_karpenter(index);
  if (claim == nullptr || found.reason == "VolumeMissing") return found;
  found = trace(index, *claim);
  found.message = fmt::format("no node has room for it; Karpenter's claim {} may be for it, and {}",
                              claim->metadata.name, found.message);
  return found;
}

std::string restarts_text(const Pod& pod) {
  return pod.restarts == 0 ? "" : fmt::format(", after {}", count_of(pod.restarts, "restart"));
}

// The controller's verdict, told more finely.
Finding refine(workload::Objection trouble, const models::ContainerStatus& container,
               const Pod& pod) {
  Finding found{State::failing, std::move(trouble.reason), std::move(trouble.message)};
  const api::ContainerPhase waiting = container.state.waiting.value_or(api::ContainerPhase());
  if (found.reason == "ImagePullFailed") {
    if (!waiting.message.empty()) found.message += ": " + waiting.message;
    return found;
  }
  const auto& end = container.last_exit();
  if (!end || waiting.reason.ends_with("Error") || end->reason == "StartError") {
    found.reason = "CannotStart";
    return found;
  }
  const bool has_report = end->message.starts_with('{') && found.reason != "EngineCrashing";
  if (has_report) return found;
  if (end->reason == "OOMKilled") found.reason = "OutOfMemory";
  found.message = fmt::format("the container {} exited with code {} ({}){}", container.name,
                              end->exit_code, end->reason, restarts_text(pod));
  // While it waits for its next run, the kubelet gives the last one either way.
  found.log = {kube::key_of(pod.metadata), container.name, !container.state.terminated};
  found.last_words = end->message;
  return found;
}

std::optional<Finding> trace_containers(const Pod& pod) {
  for (const auto* list : {&pod.status.init_container_statuses, &pod.status.container_statuses}) {
    for (const models::ContainerStatus& container : *list) {
      if (auto trouble = models::container_trouble(container, pod))
        return refine(std::move(*trouble), container, pod);
    }
  }
  return std::nullopt;
}

Finding trace_start(const Index& index, const Pod& pod) {
  const kube::Key key = kube::key_of(pod.metadata);
  const Duration age = index.age_of(pod.metadata);
  if (pod.running_init.starts_with(workload::loader_name)) {
    return {.state = State::starting,
            .reason = "Downloading",
            .message = "the model is being downloaded",
            .log = LogSource{key, pod.running_init}};
  }
  const auto& containers = pod.status.container_statuses;
  const auto unready = std::ranges::find(containers, false, &models::ContainerStatus::ready);
  if (unready == containers.end() || unready->state.waiting) {
    if (const Warning* said =
            pod.running_init.empty()
                ? warning_of(index, pod,
                             {"FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"})
                : nullptr) {
      return {State::failing,
              said->reason == "FailedCreatePodSandBox" ? "CannotStart" : "VolumeMissing",
              said->message};
    }
    return {State::starting, "Preparing",
            pod.running_init.empty() ? "its images are being pulled, or its containers made"
                                     : fmt::format("its init container {} runs", pod.running_init)};
  }
  const Warning* probe = warning_of(index, pod, {"Unhealthy"});
  const bool is_overdue = age > longest_usual_start;
  return {
      .state = is_overdue ? State::failing : State::starting,
      .reason = is_overdue ? "NotReady" : "EngineStarting",
      .message = fmt::format("the container {} runs, and is not ready{}{}", unready->name,
                             probe != nullptr ? ": " : "", probe != nullptr ? probe->message : ""),
      .log = LogSource{key, unready->name}};
}

Finding trace_requester(const Index& index, const Pod& pod) {
  const Duration age = index.age_of(pod.metadata);
  const Pod* provider = index.provider_of(pod);
  std::optional<Finding> of_provider;
  if (provider != nullptr && !provider->is_requester) of_provider = trace(index, *provider);
  if (of_provider && (pod.is_ready() || of_provider->state == State::failing)) return *of_provider;
  if (index.lacks_controller("actuation") && age > actuation_patience)
    return no_controller(index, "actuation");
  if (auto own = trace_containers(pod)) {
    if (!own->message.contains(actuation::token_secret)) return *own;
    if (age > pairing_patience) return no_controller(index, "actuation");
  }
  const auto status = kube::parse_json(pod.annotation(actuation::annotation::status));
  std::string said;
  for (const auto& error : status ? items_at(*status, "/Errors") : items_at({}, ""))
    said += fmt::format("{}{}", said.empty() ? "" : "; ", kube::string_at(error, ""));
  // Until it has failed, what it says may be only what it waits for.
  if (!said.empty() &&
      (!pod.annotation(api::dual::replace_at).empty() || (!of_provider && age > pairing_patience)))
    return {State::failing, "ActuationFailed", said};
  if (of_provider && of_provider->state == State::starting) return *of_provider;
  return {State::starting, "Waking", said.empty() ? "it is being given an engine" : said};
}

Finding trace_running(const Index& index, const Pod& pod) {
  if (pod.is_requester) return trace_requester(index, pod);
  if (pod.sleeps() && pod.is_ready()) {
    return {State::asleep, "Asleep",
            pod.is_launcher() ? "it waits for a requester" : "its engine sleeps"};
  }
  if (pod.is_ready() && !pod.takes_requests())
    return {State::starting, "Waking", "its engine is being woken or started"};
  if (!pod.is_ready()) {
    auto trouble = trace_containers(pod);
    return trouble ? std::move(*trouble) : trace_start(index, pod);
  }
  for (const auto& [key, models] : pod.metadata.annotations) {
    if (key.starts_with("drover.dev/drain.") && models.empty() &&
        !key.starts_with(actuation::annotation::sleep_drain_prefix)) {
      return {State::stopped, "Drained",
              fmt::format("routers send it nothing, as its annotation {} asks", key)};
    }
  }
  return {};
}

Finding trace_placed(const Index& index, const Pod& pod) {
  const api::Node* node = index.nodes.one("", pod.spec.node_name);
  if (node == nullptr && index.knows_nodes) {
    return {State::failing, "NodeGone",
            fmt::format("its node {} no longer exists", pod.spec.node_name)};
  }
  if (node == nullptr) return trace_running(index, pod);
  Finding of_node = trace(index, *node);
  if (of_node.state == State::failing) return of_node;
  Finding found = trace_running(index, pod);
  if (found.chain.empty()) found.chain = std::move(of_node.chain);
  return found;
}

Finding trace_ended(const Pod& pod) {
  if (pod.status.phase == "Succeeded") return {State::done, "Completed", "it has ended"};
  if (!pod.status.reason.empty()) {
    return {State::failing, pod.status.reason == "Evicted" ? "Evicted" : "PodFailed",
            fmt::format("{}: {}", pod.status.reason, pod.status.message)};
  }
  return trace_containers(pod).value_or(Finding{State::failing, "PodFailed", "it has failed"});
}

std::string note_on(const Index& index, const Pod& pod) {
  std::string note = pod.is_requester ? "a requester, " : pod.provides() ? "a provider, " : "";
  if (pod.metadata.deletion_timestamp) {
    note += "terminating";
  } else if (pod.has_ended()) {
    note += "ended";
  } else if (pod.spec.node_name.empty()) {
    note += "has no node";
  } else {
    note += !pod.is_ready() ? "not ready" : pod.sleeps() ? "asleep" : "ready";
  }
  if (pod.restarts > 0) note += ", " + count_of(pod.restarts, "restart");
  return fmt::format("{}, {} old", note, age_text(index.age_of(pod.metadata)));
}

}  // namespace

Finding trace(const Index& index, const api::NodeClaim& claim) {
  Finding found = claim.metadata.deletion_timestamp
                      ? Finding{State::stopped, "Releasing", "its machine is being given back"}
                      : claim_progress(claim);
  std::string note(kube::value_of(claim.metadata.labels, api::node_label::instance_type));
  note += fmt::format("{}ordered {} ago", note.empty() ? "" : ", ",
                      age_text(index.age_of(claim.metadata)));
  return through("NodeClaim", claim.metadata, std::move(note), std::move(found));
}

Finding trace(const Index& index, const api::Node& node) {
  const kube::Condition* ready = kube::find_condition(node.status.conditions, "Ready");
  const api::NodeClaim* claim = index.claims_of_node.one("", node.metadata.name);
  Finding found = claim != nullptr ? trace(index, *claim) : Finding();
  const auto say = [&](State state, const char* reason, std::string message) {
    found = {state, reason, std::move(message), std::move(found.chain)};
  };
  const bool is_ready = ready != nullptr && ready->status == "True";
  if (!is_ready && found.state != State::starting) {
    say(State::failing, "NodeNotReady",
        fmt::format("the node {} is not ready: {}", node.metadata.name,
                    ready != nullptr ? ready->message : "it has not reported"));
  } else if (node.spec.unschedulable && found.state == State::serving) {
    say(State::degraded, "NodeCordoned", "it takes no new pods");
  }
  for (const kube::Condition& each : node.status.conditions) {
    if (each.type.ends_with("Pressure") && each.status == "True" && found.state == State::serving)
      say(State::degraded, "NodePressure", fmt::format("{}: {}", each.type, each.message));
  }
  return through("Node", node.metadata, is_ready ? "ready" : "not ready", std::move(found));
}

Finding trace(const Index& index, const Pod& pod) {
  Finding found;
  if (pod.has_ended()) {
    found = trace_ended(pod);
  } else if (pod.metadata.deletion_timestamp) {
    found = {State::stopped, "Deleting", "it is being deleted"};
  } else {
    found = pod.spec.node_name.empty() ? trace_unplaced(index, pod) : trace_placed(index, pod);
  }
  return through("Pod", pod.metadata, note_on(index, pod), std::move(found));
}

}  // namespace drover::overview
