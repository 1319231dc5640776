#include "actuation/faults.h"

#include <fmt/ranges.h>

#include "actuation/pods/instance.h"
#include "actuation/pods/marks.h"

namespace drover::actuation {
namespace {

template <class... Args>
Fault fault(std::string reason, fmt::format_string<Args...> format, Args&&... args) {
  return {std::move(reason), fmt::format(format, std::forward<Args>(args)...)};
}

std::optional<Fault> pod_fault(const Provider& provider) {
  const Pod& pod = *provider.pod;
  if (const ContainerStatus* container = exited_container(provider)) {
    const auto& exit = container->last_exit();
    if (!exit) return fault("EngineExited", "the container {} restarted", container->name);
    return fault("EngineExited", "the container {} exited with code {} ({})", container->name,
                 exit->exit_code, exit->reason);
  }
  if (pod.has_ended())
    return fault("ProviderFailed", "its pod has ended: {} {}", pod.status.reason,
                 pod.status.message);
  if (provider.record.tenancy.port == 0)
    return fault("ProviderFailed", "it does not say on which port its engine listens");
  if (const std::string_view earlier = pod.annotation(annotation::failed); !earlier.empty())
    return fault("ProviderFailed", "an earlier controller gave it up: {}", earlier);
  return std::nullopt;
}

std::optional<Fault> instance_fault(const Provider& provider) {
  if (!provider.instances) return std::nullopt;
  const std::string& id = provider.record.tenancy.instance;
  const Instance* instance = provider.instance(id);
  if (provider.doomed.contains(id)) return std::nullopt;
  if (instance != nullptr && !instance->is_running) {
    if (!instance->exit_code) return fault("EngineExited", "the instance exited");
    return fault("EngineExited", "the instance exited with code {}", *instance->exit_code);
  }
  const bool existed = provider.progress.saw_instance || provider.record.says_awake ||
                       provider.record.slept_at.contains(id);
  if (instance == nullptr && existed && !provider.record.is_unbinding)
    return fault("EngineVanished", "the instance is no longer in its launcher");
  return std::nullopt;
}

std::optional<Fault> silence_fault(const Provider& provider, const Deadlines& deadlines,
                                   Timing& timing) {
  if (provider.silent_since && timing.passed(*provider.silent_since + deadlines.unreachable)) {
    return fault("EngineUnreachable", "the engine has not answered for {}",
                 format_duration(deadlines.unreachable));
  }
  if (!provider.record.is_launcher || provider.instances || !provider.pod->is_main_running())
    return std::nullopt;
  const bool has_started = provider.was_listed || provider.pod->is_ready() ||
                           provider.record.says_awake || provider.progress.leaving_since;
  const Duration limit = has_started ? deadlines.unreachable : deadlines.start;
  if (!timing.passed(provider.unlisted_since + limit)) return std::nullopt;
  return fault("LauncherUnreachable", "the launcher has not listed its instances for {}: {}",
               format_duration(limit), provider.list_trouble);
}

std::optional<Fault> start_fault(const Provider& provider, const Deadlines& deadlines,
                                 Timing& timing) {
  const Pod& pod = *provider.pod;
  const Progress& progress = provider.progress;
  if (progress.stuck_since && timing.passed(*progress.stuck_since + deadlines.schedule))
    return fault("ProviderFailed", "{}", stuck_container(pod).value_or("it cannot start"));
  if (pod.spec.node_name.empty()) {
    if (!timing.passed(progress.stage_since + deadlines.schedule)) return std::nullopt;
    return fault("ProviderUnschedulable", "it was not scheduled within {}: {}",
                 format_duration(deadlines.schedule),
                 unschedulable(pod).value_or("the scheduler gave no reason"));
  }
  const Duration limit = pod.is_main_running() ? deadlines.start : deadlines.init;
  if (!timing.passed(progress.stage_since + limit)) return std::nullopt;
  return fault("StartTimedOut", "the engine did not start within {}{}{}", format_duration(limit),
               provider.trouble.empty() ? "" : ": ", provider.trouble);
}

std::optional<Fault> binding_fault(const Provider& provider, const Pod& requester) {
  const Record& record = provider.record;
  if (std::ssize(record.tenancy.gpus) > requester.device_count)
    return fault("ProviderFailed", "it names more GPUs than its requester asks for");
  if (record.says_awake && provider.progress.engine == EngineState::asleep)
    return fault("EngineAsleep", "someone else put the engine to sleep, at an unknown level");
  if (!record.is_launcher || record.says_awake) return std::nullopt;
  const auto problems =
      routing_problems(record.tenancy.labels, record.tenancy.annotations, provider.pod->metadata);
  if (problems.empty()) return std::nullopt;
  return fault("OutdatedRoutingMetadata", "{}", fmt::join(problems, "; "));
}

}  // namespace

std::optional<std::string> unschedulable(const Pod& pod) {
  const kube::Condition* scheduled = kube::find_condition(pod.status.conditions, "PodScheduled");
  if (scheduled == nullptr || scheduled->status != "False" || !pod.spec.node_name.empty())
    return std::nullopt;
  return scheduled->message;
}

Shortage shortage_of(const Pod& pod) {
  const std::string why = pod.has_ended() ? pod.status.reason : unschedulable(pod).value_or("");
  if (why.contains("Insufficient memory") || why == "OutOfmemory") return Shortage::memory;
  const bool is_full = why.contains("Insufficient cpu") || why.contains("Too many pods") ||
                       why == "OutOfcpu" || why == "OutOfpods";
  return is_full ? Shortage::cpus_or_pods : Shortage::none;
}

std::optional<std::string> stuck_container(const Pod& pod) {
  for (const auto* list : {&pod.status.init_container_statuses, &pod.status.container_statuses}) {
    for (const ContainerStatus& each : *list) {
      if (!each.state.waiting) continue;
      const std::string& reason = each.state.waiting->reason;
      if (!reason.contains("Err") && !reason.contains("Image")) continue;
      return fmt::format("the container {} cannot start: {}: {}", each.name, reason,
                         each.state.waiting->message);
    }
  }
  return std::nullopt;
}

const ContainerStatus* exited_container(const Provider& provider) {
  const ContainerStatus* main = provider.pod->main_status();
  if (main != nullptr && main->state.running)
    return main->restart_count > 0 && !provider.record.is_launcher ? main : nullptr;
  if (main != nullptr && main->last_exit()) return main;
  for (const ContainerStatus& each : provider.pod->status.init_container_statuses) {
    if (const auto& exit = each.last_exit(); exit && exit->exit_code != 0) return &each;
  }
  return nullptr;
}

std::optional<Fault> find_fault(const Provider& provider, const Pod* requester,
                                const Deadlines& deadlines, Timing& timing) {
  if (auto found = pod_fault(provider)) return found;
  if (auto found = instance_fault(provider)) return found;
  // Its kubelet reaches it, and routers may too. Without that path we could bind no other.
  if (provider.is_cut_off && provider.record.says_awake && provider.pod->is_ready() &&
      requester != nullptr && !provider.record.is_unbinding)
    return std::nullopt;
  if (auto found = silence_fault(provider, deadlines, timing)) return found;
  if (requester == nullptr || provider.record.is_unbinding) return std::nullopt;
  if (auto found = binding_fault(provider, *requester)) return found;
  return provider.progress.is_routed ? std::nullopt : start_fault(provider, deadlines, timing);
}

}  // namespace drover::actuation
