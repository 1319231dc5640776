#include <ranges>

#include <boost/json/serialize.hpp>
#include <xxhash.h>

#include "api/node_labels.h"
#include "capacity/pass.h"

// With no catalogue, the only way to learn of a machine is to have the provider launch one.
namespace drover::capacity::managed {
namespace {

using Wanted = std::vector<api::NodeRequirement>;

kube::Labels labels_given_by(const Pool& pool) {
  kube::Labels labels = pool.labels;
  labels.add(pool.late_labels);
  return labels;
}

bool is_known_to_fit(const Catalog& known, const Pool& pool, const Wanted& wanted,
                     const PodShape& pod, const api::ResourceList& requests) {
  return std::ranges::any_of(known, [&](const InstanceType& type) {
    return room_obstacle(pod, requests, multiplied(type.allocatable, pool.multipliers)).empty() &&
           std::ranges::any_of(type.offerings, [&](const Offering& offering) {
             kube::Labels labels = labels_given_by(pool);
             labels.add(offering.labels);
             const auto no_more = [](std::string_view) { return false; };
             return offering.unavailable.empty() &&
                    could_meet(labels, pool.requirements, wanted, no_more) &&
                    could_meet(labels, pool.requirements, pool.requirements, no_more);
           });
  });
}

bool is_within_limits(const Pool& pool, api::ResourceList more) {
  more["nodes"] = Quantity(1);
  return std::ranges::all_of(pool.limits, [&](const auto& limit) {
    const Quantity used = api::amount_of(pool.used, limit.first);
    return used + api::amount_of(more, limit.first) <= limit.second &&
           (used < limit.second || used == Quantity());
  });
}

// Nothing if the pool cannot have such a machine, or a type that was seen would do.
std::optional<Order> probe_for(const Problem& problem, const Source& source, const Pool& pool,
                               const Shape& pod, const Wanted& wanted) {
  Order order{.source = &source, .purchase = {.labels = labels_given_by(pool)}};
  kube::Labels& labels = order.purchase.labels;
  const auto any_key = [](std::string_view key) { return !key.starts_with("drover.dev/"); };
  if (untolerated(*pod, pool.taints) != nullptr ||
      !could_meet(labels, pool.requirements, wanted, any_key))
    return std::nullopt;
  std::ranges::copy_if(wanted, std::back_inserter(order.requirements),
                       [&](const auto& each) { return !labels.contains(each.key); });
  for (const api::NodeRequirement& each : pool.requirements) {
    // The provider has no value for a key of the pool's own. It is settled here if the pod cares.
    if (is_provider_key(each.key) ||
        !std::ranges::contains(order.requirements, each.key, &api::NodeRequirement::key))
      continue;
    if (const auto value = value_meeting(each.key, pool.requirements, wanted)) {
      order.labels[each.key] = labels[each.key] = *value;
      order.requirements.push_back({.key = each.key, .values = {*value}});
    }
  }
  std::vector<Shape> residents{pod};
  std::ranges::copy_if(problem.daemons, std::back_inserter(residents), [&](const Shape& daemon) {
    return untolerated(*daemon, pool.taints) == nullptr &&
           std::ranges::any_of(alternatives_of(*daemon), [&](const Wanted& each) {
             return could_meet(labels, pool.requirements, each, is_provider_key);
           });
  });
  order.requests = order.purchase.capacity = order.purchase.allocatable = requests_of(residents);
  if (is_known_to_fit(*problem.catalog, pool, wanted, *pod, order.requests)) return std::nullopt;
  // A claim must have a requirement.
  if (order.requirements.empty())
    order.requirements.push_back(
        {std::string(api::node_label::instance_type), api::NodeRequirement::Operator::exists});
  const std::string asked = boost::json::serialize(kube::encode(wanted)) +
                            boost::json::serialize(kube::encode(order.requests));
  order.purchase.probe =
      fmt::format("probe/{}/{:016x}", pool.name, XXH3_64bits(asked.data(), asked.size()));
  return order;
}

std::vector<Order> probes_for(const Pass& pass, const Problem& problem, const Option& option,
                              const Shape& pod) {
  std::vector<Order> orders;
  for (Wanted& wanted : alternatives_of(*pod)) {
    for (const auto& [key, value] : option.node_selector)
      wanted.push_back({.key = key, .values = {value}});
    if (!option.instance_types.empty())
      wanted.push_back(
          {.key = std::string(api::node_label::instance_type), .values = option.instance_types});
    for (const auto& [source, pool] : std::views::zip(pass.sources, problem.pools)) {
      auto order = probe_for(problem, source, pool, pod, wanted);
      if (order && pass.memory.ledger.in_force(order->purchase.probe, pass.world.now) == nullptr)
        orders.push_back(std::move(*order));
    }
  }
  std::ranges::stable_sort(orders, std::greater(),
                           [](const Order& order) { return order.source->pool.weight; });
  return orders;
}

}  // namespace

bool awaits_probe(Pass& pass, const Problem& problem, Request& request,
                  std::span<const Option> refused) {
  for (const Option& option : refused) {
    for (Member& member : request.members) {
      if (member.host != nullptr || !option.barred.empty()) continue;
      for (Order& order : probes_for(pass, problem, option, member.shape)) {
        const bool under_way = std::ranges::any_of(pass.hosts, [&](const Host& host) {
          return !host.leaving && !host.has_reached("Launched") &&
                 host.purchase.probe == order.purchase.probe;
        });
        Pool pool = order.source->pool;
        pool.used = pass.capacity_in_use(*order.source);
        if (!under_way && !is_within_limits(pool, order.requests)) continue;
        request.no_capacity = "";
        if (under_way || pass.launching() >= pass.settings.max_launching) return true;
        request.flavor = option.flavor;
        order.purchase.model = request.model();
        pass.seat(member, pass.buy(std::move(order), member.pod->metadata.uid, {}));
        announce_purchase(request, member);
        return true;
      }
    }
  }
  return false;
}

}  // namespace drover::capacity::managed
