#include "capacity/planner/topology.h"

#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "api/node_labels.h"

namespace drover::capacity::planner {
namespace {

void select_on_own(std::optional<kube::LabelSelector>& selector, const PodShape& pod,
                   std::span<const std::string> keys, kube::Requirement::Operator comparison) {
  for (const std::string& key : keys) {
    if (const auto own = pod.labels.find(key); selector && own != pod.labels.end())
      selector->match_expressions.push_back({key, comparison, {own->second}});
  }
}

std::string selector_name(const std::optional<kube::LabelSelector>& selector) {
  if (!selector) return "-";
  std::string name = fmt::format("{}", selector->match_labels);
  for (const kube::Requirement& term : selector->match_expressions)
    name += fmt::format("{:?}{}{}", term.key, std::to_underlying(term.operator_), term.values);
  return name;
}

// Labels under one key, of which whatever it selects has one. No values, if there are no such.
kube::Requirement needed_label(const std::optional<kube::LabelSelector>& selector) {
  if (!selector) return {};
  for (const kube::Requirement& term : std::views::reverse(selector->match_expressions)) {
    if (term.operator_ == kube::Requirement::Operator::in) return term;
  }
  if (selector->match_labels.empty()) return {};
  const auto& [key, value] = *selector->match_labels.begin();
  return {.key = key, .values = {value}};
}

}  // namespace

bool clash(const HostPort& a, const HostPort& b) {
  const auto is_any = [](std::string_view ip) {
    return ip.empty() || ip == "0.0.0.0" || ip == "::";
  };
  return a.port == b.port && a.protocol == b.protocol &&
         (a.ip == b.ip || is_any(a.ip) || is_any(b.ip));
}

Tally HostTallies::of(std::size_t group) const {
  const auto found = std::ranges::lower_bound(tallies_, group, {}, &Entry::first);
  return found != tallies_.end() && found->first == group ? found->second : Tally();
}

Tally& HostTallies::entry(std::size_t group) {
  const auto found = std::ranges::lower_bound(tallies_, group, {}, &Entry::first);
  if (found != tallies_.end() && found->first == group) return found->second;
  return tallies_.emplace(found, group, Tally())->second;
}

std::int32_t HostTallies::room_for(const Marks& marks) const {
  std::int32_t room = unbounded;
  for (const Demand& demand : marks.demands) {
    const std::int32_t spare = demand.cap - of(demand.group).count;
    if (spare < demand.self) return 0;
    if (demand.self != 0) room = std::min(room, spare);
  }
  for (const std::size_t group : marks.member_of) {
    const Tally tally = of(group);
    room = std::min(room, tally.cap - tally.count);
  }
  return std::max(room, 0);
}

void HostTallies::add(const Marks& marks, std::int32_t pods) {
  for (const std::size_t group : marks.member_of) entry(group).count += pods;
  for (const Demand& demand : marks.demands) {
    Tally& tally = entry(demand.group);
    tally.cap = std::min(tally.cap, demand.cap);
  }
}

Topology::Matcher Topology::matcher_of(const PodShape& pod, const api::PodTerm& term) {
  Matcher matcher{term.label_selector, term.namespaces, term.namespace_selector};
  if (term.namespaces.empty() && !term.namespace_selector) matcher.namespaces = {pod.ns};
  select_on_own(matcher.selector, pod, term.match_label_keys, kube::Requirement::Operator::in);
  select_on_own(matcher.selector, pod, term.mismatch_label_keys,
                kube::Requirement::Operator::not_in);
  return matcher;
}

const Topology::Partition* Topology::partition_of(std::string_view key, const Bits& eligible) {
  if (key == api::node_label::hostname &&
      (eligible == sites_.all() || eligible.intersects(sites_.new_ones())))
    return nullptr;
  const auto [entry, is_new] = partitions_.try_emplace({std::string(stable_key(key)), eligible});
  Partition& partition = entry->second;
  if (!is_new) return &partition;
  const Sites::Column& column = sites_.column(key);
  std::vector<std::uint32_t> domain_of(column.values.size());
  partition.domains.emplace_back(sites_.size());
  for (std::size_t site = 0; site < sites_.size(); ++site) {
    const std::uint32_t value = eligible.has(site) ? column.value_at[site] : 0;
    if (value != 0 && domain_of[value] == 0) {
      domain_of[value] = static_cast<std::uint32_t>(partition.domains.size());
      partition.domains.emplace_back(sites_.size());
    }
    partition.domain_at.push_back(domain_of[value]);
    partition.domains[domain_of[value]].add(site);
  }
  return &partition;
}

void Topology::demand(Group group, Demand demand, Ties& ties) {
  std::string name =
      fmt::format("{} {} {}", fmt::ptr(group.partition), group.max_skew, group.min_domains);
  if (group.port)
    name += fmt::format("{:?}{:?}{}", group.port->ip, group.port->protocol, group.port->port);
  for (const Matcher& matcher : group.matchers) {
    name += fmt::format("{}{}{}", selector_name(matcher.selector), matcher.namespaces,
                        selector_name(matcher.namespace_selector));
  }
  const auto [entry, is_new] = group_named_.try_emplace(std::move(name), groups_.size());
  demand.group = entry->second;
  (group.partition != nullptr ? ties.domain : ties.host).demands.push_back(demand);
  if (!is_new) {
    groups_[demand.group].required |= group.required;
    return;
  }
  const kube::Requirement needed =
      group.port ? kube::Requirement() : needed_label(group.matchers[0].selector);
  if (needed.values.empty()) other_groups_.push_back(demand.group);
  for (const std::string& value : std::set(std::from_range, needed.values))
    groups_by_label_[needed.key][value].push_back(demand.group);
  if (group.partition != nullptr) group.counts.by_domain.resize(group.partition->domains.size());
  groups_.push_back(std::move(group));
}

void Topology::demand_spread(const PodShape& pod, const api::Spread& spread, const Bits& selected,
                             Ties& ties) {
  Bits eligible =
      spread.node_affinity_policy == api::Spread::Policy::honor ? selected : sites_.all();
  if (spread.node_taints_policy == api::Spread::Policy::honor)
    eligible &= sites_.tolerated_by(pod, false);
  // The scheduler overlooks a node that lacks the key of any spread of the same strictness.
  for (const api::Spread& other : pod.spreads) {
    if (other.when_unsatisfiable == spread.when_unsatisfiable)
      eligible &= sites_.matching({other.topology_key, api::NodeRequirement::Operator::exists});
  }
  // With nothing to buy, no empty machine can appear, and the nodes' names are a label like any.
  const bool fixed_hosts =
      spread.topology_key == api::node_label::hostname && sites_.new_ones().empty();
  Group group{
      .key = spread.topology_key,
      .matchers = {matcher_of(pod, {.label_selector = spread.label_selector,
                                    .match_label_keys = spread.match_label_keys})},
      .partition = partition_of(fixed_hosts ? "metadata.name" : spread.topology_key, eligible),
      .max_skew = std::max(spread.max_skew, 1),
      .min_domains = spread.min_domains.value_or(0),
      .required = spread.when_unsatisfiable == api::Spread::When::do_not_schedule};
  const Demand wanted{
      .kind = Demand::Kind::spread, .cap = group.max_skew, .self = is_member(group, pod) ? 1 : 0};
  demand(std::move(group), wanted, ties);
}

void Topology::demand_company(const PodShape& pod, std::span<const api::PodTerm> terms,
                              Ties& ties) {
  // The scheduler counts only the pods that meet every term.
  Group group;
  for (const api::PodTerm& term : terms) group.matchers.push_back(matcher_of(pod, term));
  for (const api::PodTerm& term : terms) {
    group.key = term.topology_key;
    group.partition = partition_of(group.key, sites_.all());
    demand(group, {.kind = Demand::Kind::together, .self = is_member(group, pod) ? 1 : 0}, ties);
  }
}

void Topology::demand_distance(const PodShape& pod, const api::PodTerm& term, Ties& ties) {
  Group group{.key = term.topology_key,
              .matchers = {matcher_of(pod, term)},
              .partition = partition_of(term.topology_key, sites_.all())};
  const std::int32_t self = is_member(group, pod) ? 1 : 0;
  demand(std::move(group), {.cap = self, .self = self}, ties);
}

void Topology::demand_port(const HostPort& port, Ties& ties) {
  demand({.key = std::string(api::node_label::hostname), .port = port}, {.cap = 1, .self = 1},
         ties);
}

bool Topology::matches(const Matcher& matcher, const PodShape& pod) const {
  if (!kube::matches(matcher.selector, pod.labels)) return false;
  if (std::ranges::contains(matcher.namespaces, pod.ns)) return true;
  if (!matcher.namespace_selector) return false;
  const auto known = problem_.namespaces.find(pod.ns);
  kube::Labels labels = known == problem_.namespaces.end() ? kube::Labels() : known->second;
  labels.emplace("kubernetes.io/metadata.name", pod.ns);
  return matcher.namespace_selector->matches(labels);
}

bool Topology::is_member(const Group& group, const PodShape& pod) const {
  if (group.port) {
    return std::ranges::any_of(pod.host_ports,
                               [&](const HostPort& port) { return clash(port, *group.port); });
  }
  return std::ranges::all_of(group.matchers, [&](const auto& each) { return matches(each, pod); });
}

void Topology::enrol(const PodShape& pod, Ties& ties) const {
  const auto consider = [&](const std::vector<std::size_t>& groups) {
    for (const std::size_t group : groups) {
      if (is_member(groups_[group], pod))
        (groups_[group].partition != nullptr ? ties.domain : ties.host).member_of.push_back(group);
    }
  };
  consider(other_groups_);
  for (const auto& [key, value] : pod.labels) {
    const auto by_value = groups_by_label_.find(key);
    if (by_value == groups_by_label_.end()) continue;
    if (const auto found = by_value->second.find(value); found != by_value->second.end())
      consider(found->second);
  }
}

std::vector<Demand> Topology::courtesies(const Marks& domain) const {
  std::vector<Demand> demands;
  for (const std::size_t group : domain.member_of) {
    if (groups_[group].required && !std::ranges::contains(domain.demands, group, &Demand::group))
      demands.push_back({.group = group, .cap = groups_[group].max_skew, .self = 1});
  }
  return demands;
}

std::int32_t Topology::floor_of(const Group& group) {
  const auto domains = std::span(group.counts.by_domain).subspan(1);
  if (group.max_skew == 0 || domains.empty() || std::cmp_less(domains.size(), group.min_domains))
    return 0;
  return std::ranges::min(domains, {}, &Tally::count).count;
}

bool Topology::allows(const Demand& demand, std::int32_t count) const {
  if (demand.kind != Demand::Kind::together) return count + demand.self <= demand.cap;
  return count > 0 || (demand.self != 0 && groups_[demand.group].counts.total == 0);
}

void Topology::narrow(Bits& sites, const Marks& domain) const {
  const auto remove_unless = [&](const Group& group, auto&& open) {
    const std::int32_t floor = floor_of(group);
    for (std::size_t i = 1; i < group.counts.by_domain.size(); ++i) {
      const Tally& tally = group.counts.by_domain[i];
      if (!open(tally.count - floor, tally.cap)) sites -= group.partition->domains[i];
    }
  };
  for (const std::size_t group : domain.member_of) remove_unless(groups_[group], std::less());
  for (const Demand& each : domain.demands) {
    const Group& group = groups_[each.group];
    if (each.kind != Demand::Kind::apart) sites -= group.partition->domains[0];
    remove_unless(group, [&](std::int32_t count, std::int32_t) { return allows(each, count); });
  }
}

bool Topology::admits(const HostTallies& host, const Marks& marks) const {
  return host.room_for(marks) > 0 && std::ranges::all_of(marks.demands, [&](const Demand& each) {
           return each.kind != Demand::Kind::together || allows(each, host.of(each.group).count);
         });
}

void Topology::pin(Bits& sites, const Marks& domain, std::size_t site) const {
  const auto keep = [&](std::size_t group) {
    const Partition& partition = *groups_[group].partition;
    sites &= partition.domains[partition.domain_at[site]];
  };
  for (const std::size_t group : domain.member_of) keep(group);
  for (const Demand& each : domain.demands) keep(each.group);
}

void Topology::record(const Ties& ties, std::size_t site) {
  for (const std::size_t group : ties.host.member_of) ++groups_[group].counts.total;
  for (const std::size_t index : ties.domain.member_of) {
    Group& group = groups_[index];
    const std::uint32_t domain = group.partition->domain_at[site];
    ++group.counts.by_domain[domain].count;
    if (domain != 0) ++group.counts.total;
  }
  for (const Demand& each : ties.domain.demands) {
    Group& group = groups_[each.group];
    Tally& tally = group.counts.by_domain[group.partition->domain_at[site]];
    tally.cap = std::min(tally.cap, each.cap);
  }
}

void Topology::save(const Ties& ties, Saved& saved) const {
  const auto keep = [&](std::size_t group) { saved.emplace_back(group, groups_[group].counts); };
  std::ranges::for_each(ties.host.member_of, keep);
  std::ranges::for_each(ties.domain.member_of, keep);
  std::ranges::for_each(ties.domain.demands, keep, &Demand::group);
}

void Topology::restore(Saved saved) {
  for (auto& [group, counts] : std::views::reverse(saved))
    groups_[group].counts = std::move(counts);
}

}  // namespace drover::capacity::planner
