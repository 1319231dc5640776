#include "capacity/planner/problem.h"

#include <algorithm>
#include <ranges>

#include "api/node_labels.h"
#include "base/text.h"
#include "capacity/planner/offers.h"

namespace drover::capacity {
namespace {

constexpr std::int64_t max_multiplier = 1000;

void add_host_ports(const api::SizedContainer& container, bool host_network, PodShape& shape) {
  for (const api::ContainerPort& port : container.ports) {
    const std::int32_t number =
        port.host_port == 0 && host_network ? port.container_port : port.host_port;
    if (number == 0) continue;
    shape.host_ports.push_back(
        {port.host_ip, port.protocol.empty() ? "TCP" : port.protocol, number});
  }
}

Result<> check_node_key(std::string_view key) {
  if (!kube::is_label_key(key)) return fail("{:?} is not a label key", key);
  const std::string_view domain = key.contains('/') ? key.substr(0, key.find('/')) : "";
  const bool karpenters = domain == "karpenter.sh" || domain.ends_with(".karpenter.sh");
  if (key == api::node_label::hostname || key == api::node_label::pool ||
      (karpenters && !planner::is_well_known(key)))
    return fail("a pool may not set {}", key);
  return {};
}

Result<> check_node_labels(const kube::Labels& labels) {
  for (const auto& [key, value] : labels) {
    if (auto valid = check_node_key(key); !valid) return valid;
    if (!kube::is_label_value(value)) return fail("{:?} is not a label value", value);
  }
  return {};
}

Result<> check_pool_requirement(const api::NodeRequirement& requirement) {
  using enum api::NodeRequirement::Operator;
  if (const auto valid = check_node_key(requirement.key); !valid) return wrap(valid.error(), "key");
  const std::vector<std::string>& values = requirement.values;
  if (requirement.operator_ == in && values.empty()) return fail("values: In needs at least one");
  if (requirement.operator_ >= gt &&
      (values.size() != 1 || parse_number<std::int64_t>(values[0]).value_or(-1) < 0))
    return fail("values: a comparison takes one whole number that is not negative");
  const std::int32_t least = requirement.min_values.value_or(1);
  if (least < 1 || least > 50) return fail("minValues: {} is not from 1 to 50", least);
  if (requirement.operator_ == in && std::cmp_less(values.size(), least))
    return fail("minValues: {} is more than the {} listed", least, values.size());
  return {};
}

// "a=b, c=d", on one line or several.
Result<kube::Labels> read_pairs(std::string text) {
  std::ranges::replace(text, '\n', ',');
  kube::Labels pairs;
  for (const std::string_view entry : split(text, ',')) {
    const auto parts = cut(entry, "=");
    if (!parts) return fail("expected NAME=VALUE, not {:?}", entry);
    if (!pairs.emplace(trim(parts->first), trim(parts->second)).second)
      return fail("{:?} is given twice", trim(parts->first));
  }
  return pairs;
}

Result<> read_late_labels(const kube::Labels& pairs, Pool& pool) {
  pool.late_labels = pairs;
  for (const auto& [key, value] : pairs) {
    if (pool.labels.contains(key)) return fail("{} is among the template's labels too", key);
  }
  return check_node_labels(pairs);
}

Result<> read_multipliers(const kube::Labels& pairs, Pool& pool) {
  for (const auto& [resource, text] : pairs) {
    if (!kube::is_label_key(resource)) return fail("{:?} is not a resource's name", resource);
    const std::int64_t factor = parse_number<std::int64_t>(text).value_or(0);
    if (factor < 1 || factor > max_multiplier) {
      return fail("{} takes a whole number from 1 to {}, not {:?}", resource, max_multiplier, text);
    }
    pool.multipliers.emplace(resource, factor);
  }
  return {};
}

}  // namespace

PodShape shape_of(const kube::ObjectMeta& metadata, const api::SchedulingSpec& spec) {
  PodShape shape{.ns = metadata.ns,
                 .labels = metadata.labels,
                 .requests = spec.requests(),
                 .node_selector = spec.node_selector,
                 .affinity = spec.affinity,
                 .tolerations = spec.tolerations,
                 .spreads = spec.topology_spread_constraints,
                 .priority = spec.priority};
  for (const api::SizedContainer& container : spec.init_containers) {
    if (container.restart_policy == "Always") add_host_ports(container, spec.host_network, shape);
  }
  for (const api::SizedContainer& container : spec.containers)
    add_host_ports(container, spec.host_network, shape);
  return shape;
}

Result<Pool> pool_of(const api::NodePool& pool) {
  const api::MachineTemplate& machine = pool.spec.template_;
  Pool out{.name = pool.metadata.name,
           .weight = pool.spec.weight,
           .labels = machine.metadata.labels,
           .requirements = machine.spec.requirements,
           .taints = machine.spec.taints,
           .limits = pool.spec.limits};
  if (const auto valid = check_node_labels(out.labels); !valid)
    return wrap(valid.error(), "spec.template.metadata.labels");
  for (const auto& [index, requirement] : std::views::enumerate(out.requirements)) {
    if (const auto valid = check_pool_requirement(requirement); !valid)
      return fail("spec.template.spec.requirements[{}].{}", index, valid.error().message);
  }
  for (const auto& [resource, limit] : out.limits) {
    if (limit < Quantity()) return fail("spec.limits[{}]: {} is negative", resource, limit.text());
  }
  for (const auto& [name, reader] : {std::pair(late_labels_annotation, &read_late_labels),
                                     std::pair(multipliers_annotation, &read_multipliers)}) {
    const auto read = read_pairs(std::string(kube::value_of(pool.metadata.annotations, name)))
                          .and_then([&out, read_into = reader](const kube::Labels& pairs) {
                            return read_into(pairs, out);
                          });
    if (!read) return wrap(read.error(), fmt::format("metadata.annotations[{}]", name));
  }
  return out;
}

}  // namespace drover::capacity
