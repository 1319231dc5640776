#include "capacity/planner/sites.h"

#include <ranges>
#include <unordered_map>

#include <fmt/ranges.h>

#include "api/node_labels.h"

namespace drover::capacity::planner {
namespace {

constexpr std::string_view node_name_field = "metadata.name";

}  // namespace

std::string requirement_text(const api::NodeRequirement& requirement) {
  using enum api::NodeRequirement::Operator;
  const std::string& key = requirement.key;
  const std::string values = fmt::to_string(fmt::join(requirement.values, ", "));
  const bool one = requirement.values.size() == 1;
  switch (requirement.operator_) {
    case in:
      return one ? fmt::format("{}={}", key, values) : fmt::format("{} in ({})", key, values);
    case not_in:
      return fmt::format("{} not in ({})", key, values);
    case exists:
      return fmt::format("the label {}", key);
    case does_not_exist:
      return fmt::format("no label {}", key);
    case gt:
      return fmt::format("{} > {}", key, values);
    case lt:
      return fmt::format("{} < {}", key, values);
    case gte:
      return fmt::format("{} >= {}", key, values);
    case lte:
      return fmt::format("{} <= {}", key, values);
  }
  broken_invariant("a requirement has no operator");
}

std::vector<api::NodeRequirement> requirements_of(const kube::Labels& selector) {
  std::vector<api::NodeRequirement> requirements;
  for (const auto& [key, value] : selector) requirements.push_back({.key = key, .values = {value}});
  return requirements;
}

const api::Taint* untolerated(std::span<const api::Taint> taints,
                              std::span<const api::Toleration> tolerations, bool choosy) {
  const auto found = std::ranges::find_if(taints, [&](const api::Taint& taint) {
    return (choosy || taint.effect != "PreferNoSchedule") &&
           std::ranges::none_of(tolerations,
                                [&](const auto& each) { return each.tolerates(taint); });
  });
  return found == taints.end() ? nullptr : &*found;
}

Sites::Sites(const Problem& problem, std::vector<Offer> offers)
    : problem_(problem),
      offers_(std::move(offers)),
      all_(where([](std::size_t) { return true; })),
      new_ones_(where([&](std::size_t site) { return site < offers_.size(); })),
      of_pool_(problem.pools.size(), Bits(size())) {
  for (std::size_t site = 0; site < offers_.size(); ++site) of_pool_[offers_[site].pool].add(site);

  const auto sites_with = [&](std::span<const api::Taint> taints) -> Bits& {
    std::string name;
    for (const api::Taint& taint : taints)
      name += fmt::format("{:?}{:?}{}", taint.key, taint.value, taint.effect);
    return tainted_.try_emplace(name, taints, Bits(size())).first->second.second;
  };
  for (std::size_t pool = 0; pool < problem.pools.size(); ++pool)
    sites_with(problem.pools[pool].taints) |= of_pool_[pool];
  for (std::size_t node = 0; node < problem.nodes.size(); ++node)
    sites_with(problem.nodes[node].taints).add(of_node(node));
}

const std::string* Sites::label(std::size_t site, std::string_view key) const {
  static const std::string unnamed = "(new)";  // No selector can hold this.
  const bool is_name = key == api::node_label::hostname || key == node_name_field;
  if (site < offers_.size()) return is_name ? &unnamed : offers_[site].label(key);
  const ExistingNode& node = problem_.nodes[site - offers_.size()];
  const std::string* value = find_label(node.labels, key);
  return value == nullptr && is_name ? &node.name : value;
}

const Sites::Column& Sites::column(std::string_view key) {
  key = stable_key(key);
  if (const auto known = columns_.find(key); known != columns_.end()) return known->second;
  Column column;
  column.value_at.resize(size());
  std::unordered_map<std::string_view, std::uint32_t> numbers;
  for (std::size_t site = 0; site < size(); ++site) {
    const std::string* value = label(site, key);
    if (value == nullptr) continue;
    const auto [entry, is_new] = numbers.try_emplace(*value, column.values.size());
    if (is_new) column.values.push_back(value);
    column.value_at[site] = entry->second;
  }
  return columns_.emplace(key, std::move(column)).first->second;
}

const Bits& Sites::matching(const api::NodeRequirement& requirement) {
  const auto [entry, is_new] = matches_.try_emplace(fmt::format(
      "{:?}{}{}", requirement.key, std::to_underlying(requirement.operator_), requirement.values));
  if (is_new) {
    const Column& labels = column(requirement.key);
    std::vector<bool> met;
    met.reserve(labels.values.size());
    for (const std::string* value : labels.values) met.push_back(meets(value, requirement));
    entry->second = where([&](std::size_t site) -> bool { return met[labels.value_at[site]]; });
  }
  return entry->second;
}

Bits Sites::matching(const kube::Labels& selector) {
  Bits found = all_;
  for (const api::NodeRequirement& each : requirements_of(selector)) found &= matching(each);
  return found;
}

Bits Sites::matching(const api::NodeTerm& term) {
  if (term == api::NodeTerm()) return Bits(size());
  Bits found = all_;
  for (const api::NodeRequirement& each : term.match_expressions) found &= matching(each);
  for (const api::NodeRequirement& each : term.match_fields) found &= matching(each);
  return found;
}

Bits Sites::selected_by(const PodShape& shape) {
  const auto& terms = shape.affinity.node_affinity.required.node_selector_terms;
  Bits found = terms.empty() ? all_ : Bits(size());
  for (const api::NodeTerm& term : terms) found |= matching(term);
  return std::move(found) & matching(shape.node_selector);
}

Bits Sites::tolerated_by(const PodShape& shape, bool choosy) const {
  Bits found = all_;
  for (const auto& [taints, sites] : std::views::values(tainted_)) {
    if (untolerated(taints, shape.tolerations, choosy) != nullptr) found -= sites;
  }
  return found;
}

}  // namespace drover::capacity::planner
