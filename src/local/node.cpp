#include "local/node.h"

#include <sched.h>
#include <sys/utsname.h>

#include <filesystem>
#include <span>

#include "base/text.h"

namespace drover::local {
namespace {

constexpr std::int64_t pods_per_node = 1000;
// Requests are written for a cloud's machines, and nothing here enforces them. A small machine
// offers at least these, or a runtime's defaults would keep even the smallest model from starting.
constexpr int least_cpus = 32;
constexpr std::int64_t least_memory = 64LL << 30U;

// "cpu=8,nvidia.com/gpu=2"
Result<ResourceList> parse_amounts(std::string_view text) {
  ResourceList amounts;
  for (const std::string_view entry : split(text, ',')) {
    const auto pair = cut(entry, "=");
    const auto amount = Quantity::parse(pair ? pair->second : "");
    if (!amount || *amount < Quantity()) return fail("{:?} is not RESOURCE=AMOUNT", entry);
    const bool counted =
        pair->first == "gpus" || pair->first == "pods" || pair->first.contains('/');
    if (counted && *amount != Quantity(amount->units()))
      return fail("{:?} is not a whole number", entry);
    amounts.insert_or_assign(std::string(pair->first), *amount);
  }
  return amounts;
}

Result<api::Taint> parse_taint(std::string_view text) {
  const auto parts = cut(text, ":");
  if (!parts || (parts->second != "NoSchedule" && parts->second != "PreferNoSchedule" &&
                 parts->second != "NoExecute")) {
    return fail("the taint {:?} must end in :NoSchedule, :PreferNoSchedule or :NoExecute", text);
  }
  const auto [key, value] = cut(parts->first, "=").value_or(std::pair(parts->first, ""));
  return api::Taint{std::string(key), std::string(value), std::string(parts->second)};
}

Result<> add_setting(Node& node, std::string_view setting, std::string& amounts) {
  const auto [name, value] = cut(setting, "=").value_or(std::pair("", ""));
  if (name == "gpus" || name == "cpu" || name == "memory") {
    amounts += fmt::format("{}{}={}", amounts.empty() ? "" : ",",
                           name == "gpus" ? "nvidia.com/gpu" : name, value);
    return parse_amounts(setting).transform([](const auto&) {});
  }
  if (name == "taint") {
    return parse_taint(value).transform(
        [&](api::Taint taint) { node.spec.taints.push_back(std::move(taint)); });
  }
  const auto label = cut(value, "=");
  if (name != "label" || !label) {
    return fail("{:?} is not gpus=N, cpu=N, memory=N, label=KEY=VALUE or taint=KEY:EFFECT",
                setting);
  }
  node.metadata.labels[label->first] = label->second;
  return {};
}

ResourceList overlay(ResourceList top, const ResourceList& below) {
  top.insert(below.begin(), below.end());
  return top;
}

}  // namespace

Machine measure_machine() {
  cpu_set_t usable{};
  ::sched_getaffinity(0, sizeof usable, &usable);
  utsname system{};
  ::uname(&system);
  const std::string_view processor = static_cast<const char*>(system.machine);
  const std::int64_t memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  std::error_code ignored;
  const auto disk = static_cast<std::int64_t>(std::filesystem::space(".", ignored).capacity);
  return {.capacity = {{"cpu", Quantity(std::max(CPU_COUNT(&usable), least_cpus))},
                       {"memory", Quantity(std::max(memory, least_memory))},
                       {"ephemeral-storage", Quantity(std::max<std::int64_t>(disk, 0))},
                       {"pods", Quantity(pods_per_node)}},
          .kernel = static_cast<const char*>(system.release),
          .architecture = std::string(processor == "x86_64"    ? "amd64"
                                      : processor == "aarch64" ? "arm64"
                                                               : processor)};
}

bool is_served(const Node& node) {
  return node.metadata.name == own_node || node.metadata.labels.contains(simulated_label);
}

bool takes_pods(const Node& node) {
  return kube::is_true(node.status.conditions, "Ready") &&
         std::ranges::none_of(node.spec.taints,
                              [](const api::Taint& taint) { return means_not_ready(taint.key); });
}

Node new_node(std::string_view name, const Machine& machine) {
  return {.metadata = {.name = std::string(name),
                       .labels = {{"kubernetes.io/hostname", std::string(name)},
                                  {"kubernetes.io/os", "linux"},
                                  {"kubernetes.io/arch", machine.architecture}}}};
}

Result<Node> parse_simulated_node(std::string_view text, const Machine& machine) {
  const std::vector<std::string_view> parts = split(text, ',');
  if (parts.empty() || parts.front().contains('='))
    return fail("{:?} must start with a name", text);
  if (parts.front() == own_node) return fail("{:?} is the machine's own node", own_node);
  Node node = new_node(parts.front(), machine);
  node.metadata.labels.emplace(simulated_label, "true");
  std::string amounts;
  for (const std::string_view setting : std::span(parts).subspan(1)) {
    if (auto added = add_setting(node, setting, amounts); !added) return Failure(added.error());
  }
  node.metadata.annotations.emplace(capacity_annotation, amounts);
  return node;
}

Result<NodeStatus> node_status(const Node& node, const Machine& machine, WallTime time) {
  NodeStatus status;
  if (node.metadata.annotations.contains(capacity_annotation)) {
    const auto declared =
        parse_amounts(kube::value_of(node.metadata.annotations, capacity_annotation));
    if (!declared) return wrap(declared.error(), capacity_annotation);
    const auto usable =
        parse_amounts(kube::value_of(node.metadata.annotations, allocatable_annotation));
    if (!usable) return wrap(usable.error(), allocatable_annotation);
    status.capacity = overlay(*declared, machine.capacity);
    status.allocatable = overlay(*usable, status.capacity);
  } else if (node.metadata.name == own_node) {
    status.allocatable = status.capacity = overlay(machine.capacity, node.status.capacity);
  } else {
    status.capacity = overlay(node.status.capacity, machine.capacity);
    status.allocatable = overlay(node.status.allocatable, status.capacity);
  }

  // The node controller marks all four Unknown when heartbeats stop, and only we can set them back.
  for (const std::string type : {"MemoryPressure", "DiskPressure", "PIDPressure", "Ready"}) {
    const kube::Condition* stored = kube::find_condition(node.status.conditions, type);
    const std::string value = type == "Ready" ? "True" : "False";
    const bool holds_still = stored != nullptr && stored->status == value;
    status.conditions.push_back(
        {.type = type,
         .status = value,
         .reason = type == "Ready" ? "AgentRunning" : "NotMeasured",
         .message = "pods run as plain processes on one machine",
         .last_transition_time = holds_still ? stored->last_transition_time : time});
  }
  return status;
}

}  // namespace drover::local
