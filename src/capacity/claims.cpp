#include "capacity/claims.h"

#include <boost/json/serialize.hpp>
#include <xxhash.h>

#include "api/node_labels.h"
#include "base/text.h"
#include "capacity/fit.h"
#include "kube/json_text.h"
#include "workload/marks.h"

namespace drover::capacity::managed {
namespace {

std::vector<api::NodeRequirement> merged_requirements(const Order& order) {
  std::vector<api::NodeRequirement> all = order.requirements;
  for (api::NodeRequirement each : order.source->object->spec.template_.spec.requirements) {
    const auto own = std::ranges::find(all, each.key, &api::NodeRequirement::key);
    const auto least = std::exchange(each.min_values, std::nullopt);
    const bool narrowed =
        order.purchase.probe.empty() &&
        std::ranges::contains(order.requirements, each.key, &api::NodeRequirement::key);
    if (!narrowed)
      all.push_back(std::move(each));
    else if (least && *least <= std::ssize(own->values))
      own->min_values = least;
  }
  return all;
}

}  // namespace

Result<Source> source_of(const api::NodePool& pool,
                         std::span<const std::shared_ptr<const DaemonSet>> daemon_sets) {
  const kube::Condition* ready = kube::find_condition(pool.status.conditions, "Ready");
  if (pool.metadata.deletion_timestamp) return fail("it is being deleted");
  if (pool.spec.replicas) return fail("its size is fixed");
  if (ready != nullptr ? ready->status != "True"
                       : !pool.spec.template_.spec.node_class_ref.is_simulated())
    return fail("it is not Ready");
  auto planned = pool_of(pool);
  if (!planned) return fail(Cause::malformed, "{}", planned.error().message);
  planned->labels[api::node_label::pool] = no_stock_pool;
  planned->labels[keys::pool] = kube::label_value_for(pool.metadata.name);
  const std::string_view reserved = kube::value_of(pool.metadata.annotations, keys::reserved);
  Source source{&pool, std::move(*planned)};
  if (reserved == "false") return source;
  if (!reserved.empty() && reserved != "true")
    return fail(Cause::malformed, R"({} is {:?}, not "true" or "false")", keys::reserved, reserved);
  // Selectors are not consulted, since a device plugin's may match labels that come after boot.
  for (const auto& set : daemon_sets) {
    if (untolerated(*set->shape, source.pool.taints) == nullptr &&
        untolerated(*set->shape, std::array{reserved_taint()}) != nullptr)
      source.shy_daemons.push_back(set.get());
  }
  if (source.shy_daemons.empty()) source.pool.taints.push_back(reserved_taint());
  return source;
}

api::ResourceList multiplied(api::ResourceList resources, const ByName<std::int64_t>& multipliers) {
  for (const auto& [name, factor] : multipliers) {
    if (const auto found = resources.find(name); found != resources.end())
      found->second = found->second * factor;
  }
  return resources;
}

Order order_of(const Source& source, const Catalog& catalog, const Machine& machine) {
  const InstanceType& type = catalog[machine.type];
  const kube::Labels& offered = type.offerings[machine.offering].labels;
  Order order{.source = &source,
              .purchase = {.price = machine.price,
                           .labels = machine.labels,
                           .capacity = type.capacity,
                           .allocatable = multiplied(type.allocatable, source.pool.multipliers)},
              .requirements = {{.key = std::string(api::node_label::instance_type),
                                .values = machine.instance_types}},
              .requests = machine.requests};
  for (const auto& [key, value] : machine.labels) {
    if (source.pool.late_labels.contains(key)) continue;
    if (key == api::node_label::zone || key == api::node_label::capacity_type)
      order.requirements.push_back({.key = key, .values = {value}});
    // A claim's labels outrank the provider's, so they must hold for whichever type it takes.
    if (!is_provider_key(key) && (!offered.contains(key) || machine.instance_types.size() == 1))
      order.labels[key] = value;
  }
  return order;
}

std::string claim_name(std::string_view pool, std::string_view seed,
                       const std::function<bool(const std::string&)>& taken) {
  std::string prefix(pool.substr(0, 48));
  std::ranges::replace(prefix, '.', '-');
  for (std::uint64_t attempt = 0;; ++attempt) {
    const std::uint64_t hash = XXH3_64bits_withSeed(seed.data(), seed.size(), attempt);
    if (std::string name = fmt::format("{}-{:010x}", prefix, hash >> 24U); !taken(name))
      return name;
  }
}

api::NodeClaim claim_of(const Order& order, const std::string& name) {
  const api::MachineTemplate& wanted = order.source->object->spec.template_;
  const Pool& pool = order.source->pool;
  api::NodeClaim claim{.metadata = {.name = name,
                                    .labels = pool.labels,
                                    .annotations = wanted.metadata.annotations}};
  kube::Labels& labels = claim.metadata.labels;
  labels.add(order.labels);
  labels[keys::claim] = name;
  const api::NodeClassRef& node_class = wanted.spec.node_class_ref;
  std::string class_key = fmt::format("{}/{}", node_class.group, node_class.kind);
  std::ranges::transform(class_key, class_key.begin(), to_lower);
  if (kube::is_label_key(class_key)) labels[class_key] = kube::label_value_for(node_class.name);

  kube::Labels& annotations = claim.metadata.annotations;
  if (std::exchange(annotations[workload::marks::do_not_disrupt], "true") == "true")
    annotations[keys::do_not_disrupt] = "true";
  annotations[keys::purchase] = boost::json::serialize(kube::encode(order.purchase));

  static_cast<api::MachineSpec&>(claim.spec) = wanted.spec;
  claim.spec.taints = pool.taints;
  if (!order.source->shy_daemons.empty())
    claim.spec.taints.emplace_back(reserved_taint()).effect = "PreferNoSchedule";
  claim.spec.requirements = merged_requirements(order);
  claim.spec.resources.requests = order.requests;
  // The provider counts whole devices, however many slices their node will advertise.
  for (auto& [resource, amount] : claim.spec.resources.requests) {
    if (const auto factor = pool.multipliers.find(resource);
        factor != pool.multipliers.end() && factor->second > 1)
      amount = Quantity((amount.units() + factor->second - 1) / factor->second);
  }
  return claim;
}

Purchase purchase_of(const api::NodeClaim& claim) {
  auto purchase = kube::parse_json(kube::value_of(claim.metadata.annotations, keys::purchase))
                      .and_then(kube::decode<Purchase>);
  if (purchase && purchase->version == 1) return std::move(*purchase);
  return {.capacity = claim.spec.resources.requests,
          .allocatable = claim.spec.resources.requests,
          .time = {claim.metadata.creation_timestamp.value_or(WallTime())}};
}

std::vector<std::string_view> listed_pods(const api::NodeClaim& claim) {
  return split(kube::value_of(claim.metadata.annotations, keys::pods), ',');
}

std::vector<std::string> offerings_of(const api::NodeClaim& claim) {
  const Purchase purchase = purchase_of(claim);
  std::vector<std::string> offerings;
  if (has_reached(claim, "Launched")) offerings.push_back(offering_key(claim.metadata.labels));
  if (!purchase.probe.empty()) {
    offerings.push_back(purchase.probe);
  } else if (!offerings.empty()) {
    if (std::string planned = offering_key(purchase.labels); planned != offerings[0])
      offerings.push_back(std::move(planned));
  } else if (const auto types =
                 std::ranges::find(claim.spec.requirements, api::node_label::instance_type,
                                   &api::NodeRequirement::key);
             types != claim.spec.requirements.end()) {
    for (const std::string& type : types->values)
      offerings.push_back(offering_key(type, purchase.labels));
  }
  return offerings;
}

}  // namespace drover::capacity::managed
