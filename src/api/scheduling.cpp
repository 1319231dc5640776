#include "api/scheduling.h"

#include <algorithm>

#include "base/text.h"

namespace drover::kube {
template const Codec& codec_of<api::ResourceList>();
template const Codec& codec_of<api::Resources>();
template const Codec& codec_of<api::NodeRequirement>();
template const Codec& codec_of<api::Taint>();
template const Codec& codec_of<api::NodeAffinity>();
template const Codec& codec_of<api::SchedulingSpec>();
template const Codec& codec_of<api::SchedulingTemplate>();
}  // namespace drover::kube

namespace drover::api {
namespace {

constexpr std::string_view required_terms = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view preferred_terms = "preferredDuringSchedulingIgnoredDuringExecution";

ResourceList requested(const Resources& resources) {
  ResourceList all = resources.requests;
  all.insert(resources.limits.begin(), resources.limits.end());
  return all;
}

void raise_amounts(ResourceList& total, const ResourceList& least) {
  for (const auto& [name, amount] : least) total[name] = std::max(total[name], amount);
}

}  // namespace

Quantity amount_of(const ResourceList& list, std::string_view name) {
  const auto found = list.find(name);
  return found == list.end() ? Quantity() : found->second;
}

void add_amounts(ResourceList& total, const ResourceList& more, std::int64_t times) {
  for (const auto& [name, amount] : more) total[name] = total[name] + amount * times;
}

void Resources::describe(kube::Fields<Resources>& field) {
  field(&Resources::limits, "The most that it may use.").size(0, 32).length(0, 64);
  field(&Resources::requests, "What is set aside for it.").size(0, 32).length(0, 64);
  field.whole().rule(
      "!has(self.limits) || !has(self.requests) || self.requests.all(r, !(r in self.limits) || "
      "quantity(string(self.limits[r])).compareTo(quantity(string(self.requests[r]))) >= 0)",
      "a limit is below its request");
}

void NodeRequirement::describe(kube::Fields<NodeRequirement>& field) {
  field(&NodeRequirement::key, "A node label.").required();
  field(&NodeRequirement::operator_, "How it is compared with the values.").required();
  field(&NodeRequirement::values, "One whole number, for the comparisons.");
  field(&NodeRequirement::min_values, "How many of its values a claim must leave open.")
      .range(1, 50);
}

bool NodeRequirement::matches(const kube::Labels& labels) const {
  const auto found = labels.find(key);
  if (found == labels.end())
    return operator_ == Operator::not_in || operator_ == Operator::does_not_exist;
  if (operator_ == Operator::exists || operator_ == Operator::does_not_exist)
    return operator_ == Operator::exists;
  if (operator_ == Operator::in || operator_ == Operator::not_in)
    return std::ranges::contains(values, found->second) == (operator_ == Operator::in);
  const auto has = parse_number<std::int64_t>(found->second);
  const auto bound = values.size() == 1 ? parse_number<std::int64_t>(values[0]) : std::nullopt;
  if (!has || !bound) return false;
  if (*has == *bound) return operator_ == Operator::gte || operator_ == Operator::lte;
  return (*has > *bound) == (operator_ == Operator::gt || operator_ == Operator::gte);
}

void NodeAffinity::describe(kube::Fields<NodeAffinity>& field) {
  field(&NodeAffinity::required).named(required_terms);
  field(&NodeAffinity::preferred).named(preferred_terms);
}

void PodAffinity::describe(kube::Fields<PodAffinity>& field) {
  field(&PodAffinity::required).named(required_terms);
  field(&PodAffinity::preferred).named(preferred_terms);
}

void Taint::describe(kube::Fields<Taint>& field) {
  field(&Taint::key, "What a toleration names.").required();
  field(&Taint::value, "What a toleration may also have to match.");
  field(&Taint::effect, "What it does to other pods.")
      .required()
      .one_of({"NoSchedule", "PreferNoSchedule", "NoExecute"});
}

bool Toleration::tolerates(const Taint& taint) const {
  if (!effect.empty() && effect != taint.effect) return false;
  if (!key.empty() && key != taint.key) return false;
  return operator_ == "Exists" || value == taint.value;
}

void ContainerPort::describe(kube::Fields<ContainerPort>& field) {
  field(&ContainerPort::host_ip).named("hostIP");
}

ResourceList SchedulingSpec::requests() const {
  ResourceList total;
  ResourceList while_starting;
  for (const SizedContainer& container : init_containers) {
    ResourceList beside_sidecars = total;
    add_amounts(beside_sidecars, requested(container.resources));
    raise_amounts(while_starting, beside_sidecars);
    if (container.restart_policy == "Always") total = std::move(beside_sidecars);
  }
  for (const SizedContainer& container : containers)
    add_amounts(total, requested(container.resources));
  raise_amounts(total, while_starting);
  total.insert(resources.limits.begin(), resources.limits.end());
  for (const auto& [name, amount] : resources.requests) total[name] = amount;
  add_amounts(total, overhead);
  return total;
}

}  // namespace drover::api
