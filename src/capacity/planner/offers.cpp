#include "capacity/planner/offers.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "api/node_labels.h"
#include "base/text.h"

namespace drover::capacity::planner {
namespace {

using Operator = api::NodeRequirement::Operator;
using Values = std::vector<std::optional<std::string>>;  // Unset stands for no label.

constexpr std::size_t max_label_sets = 256;  // For each pool.
constexpr std::string_view os_key = "kubernetes.io/os";

struct KnownKey {
  std::string_view stable;
  std::string_view beta;
};
constexpr KnownKey known_keys[] = {
    {api::node_label::zone, "failure-domain.beta.kubernetes.io/zone"},
    {"topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"},
    {api::node_label::instance_type, "beta.kubernetes.io/instance-type"},
    {"kubernetes.io/arch", "beta.kubernetes.io/arch"},
    {os_key, "beta.kubernetes.io/os"},
    {"node.kubernetes.io/windows-build", ""},
    {api::node_label::capacity_type, ""},
    {api::node_label::pool, ""},
};

// Values that might meet it.
std::vector<std::string> suggested_by(const api::NodeRequirement& requirement) {
  if (requirement.operator_ == Operator::in) return requirement.values;
  if (requirement.operator_ < Operator::gt || requirement.values.size() != 1) return {};
  const std::optional<std::int32_t> bound = parse_number<std::int32_t>(requirement.values[0]);
  if (!bound) return {};
  const std::int64_t step = requirement.operator_ == Operator::gt   ? 1
                            : requirement.operator_ == Operator::lt ? -1
                                                                    : 0;
  return {std::to_string(*bound + step)};
}

// The node labels that pods look at, and the values that they ask for.
struct Interest {
  // Each value, and the fewest others that any pod asks for before it.
  using Turns = std::map<std::string, std::size_t>;

  std::map<std::string, Turns, std::less<>> keys;
  std::size_t turn = 0;

  void ask(Turns& turns, const std::string& value) {
    std::size_t& earliest = turns.try_emplace(value, turn).first->second;
    earliest = std::min(earliest, turn++);
  }

  // Every pod's first values come before any pod's later ones, so one cannot crowd out the rest.
  std::vector<std::string> values_of(std::string_view key) const {
    const auto found = keys.find(key);
    if (found == keys.end()) return {};
    const Turns& turns = found->second;
    std::vector<std::string> values(std::from_range, std::views::keys(turns));
    std::ranges::stable_sort(values, {}, [&](const std::string& value) { return turns.at(value); });
    return values;
  }

  Turns& note(std::string_view key) {
    key = stable_key(key);
    const auto found = keys.find(key);
    return found != keys.end() ? found->second : keys[std::string(key)];
  }

  void note(const kube::Labels& selector) {
    for (const auto& [key, value] : selector) ask(note(key), value);
  }

  void note(const api::NodeTerm& term) {
    for (const api::NodeRequirement& each : term.match_expressions) {
      Turns& turns = note(each.key);
      for (const std::string& value : suggested_by(each)) ask(turns, value);
    }
  }

  void note(const api::PodAffinity& affinity) {
    for (const api::PodTerm& term : affinity.required) note(term.topology_key);
    for (const auto& term : affinity.preferred) note(term.pod_affinity_term.topology_key);
  }

  void note(const PodShape& shape) {
    turn = 0;
    note(shape.node_selector);
    for (const auto& term : shape.affinity.node_affinity.required.node_selector_terms) note(term);
    for (const auto& term : shape.affinity.node_affinity.preferred) note(term.preference);
    note(shape.affinity.pod_affinity);
    note(shape.affinity.pod_anti_affinity);
    for (const api::Spread& spread : shape.spreads) note(spread.topology_key);
  }
};

bool catalog_defines(const Catalog& catalog, std::string_view key) {
  return key == api::node_label::instance_type ||
         std::ranges::any_of(catalog, [&](const InstanceType& type) {
           return std::ranges::any_of(type.offerings, [&](const Offering& offering) {
             return find_label(offering.labels, key) != nullptr;
           });
         });
}

// What a pool's machines may have under a key that nothing else decides, the default first.
Values open_values(const Pool& pool, std::string_view key, const Interest& interest) {
  auto requirements = pool.requirements | std::views::filter([&](const api::NodeRequirement& each) {
                        return stable_key(each.key) == key;
                      });
  Values tried;
  tried.push_back(key == os_key ? std::optional<std::string>("linux") : std::nullopt);
  for (const api::NodeRequirement& each : requirements) tried.append_range(suggested_by(each));
  if (!requirements.empty() && !is_well_known(key)) tried.emplace_back("any");
  tried.append_range(interest.values_of(key));

  Values values;
  for (const std::optional<std::string>& value : tried) {
    const auto met = [&](const auto& each) { return meets(value ? &*value : nullptr, each); };
    if (std::ranges::all_of(requirements, met) && !std::ranges::contains(values, value))
      values.push_back(value);
    if (values.size() == max_label_sets) break;
  }
  const bool counted = std::ranges::any_of(
      requirements, [](const api::NodeRequirement& each) { return each.min_values.has_value(); });
  if (!interest.keys.contains(key) && !counted && !values.empty()) values.resize(1);
  // Any provider gives a well-known key some value, so `Exists` alone rules nothing out.
  const auto is_exists = [](const auto& each) { return each.operator_ == Operator::exists; };
  if (values.empty() && std::ranges::all_of(requirements, is_exists)) values.emplace_back();
  return values;
}

struct PoolLabels {
  std::vector<kube::Labels> sets;
  std::set<std::string_view> open_keys;
};

PoolLabels label_sets(const Pool& pool, const Catalog& catalog, const Interest& interest) {
  kube::Labels fixed;
  for (const auto& [key, value] : pool.labels) fixed.emplace(stable_key(key), value);
  for (const auto& [key, value] : pool.late_labels) fixed.emplace(stable_key(key), value);
  fixed.emplace(api::node_label::pool, pool.name);

  PoolLabels out{{fixed}, {os_key}};
  for (const api::NodeRequirement& each : pool.requirements)
    out.open_keys.insert(stable_key(each.key));
  for (const auto& [key, values] : interest.keys) {
    if (is_well_known(key)) out.open_keys.insert(key);
  }
  std::erase_if(out.open_keys, [&](std::string_view key) {
    return fixed.contains(key) || catalog_defines(catalog, key);
  });

  for (const std::string_view key : out.open_keys) {
    std::vector<kube::Labels> widened;
    for (const std::optional<std::string>& value : open_values(pool, key, interest)) {
      if (widened.size() + out.sets.size() > max_label_sets) break;
      for (kube::Labels labels : out.sets) {
        if (value) labels.emplace(key, *value);
        widened.push_back(std::move(labels));
      }
    }
    out.sets = std::move(widened);
  }
  return out;
}

void add_offers(const Problem& problem, std::size_t index, const Interest& interest,
                std::vector<Offer>& offers) {
  const Pool& pool = problem.pools[index];
  const Catalog& catalog = *problem.catalog;
  PoolLabels labels = label_sets(pool, catalog, interest);
  std::vector<api::NodeRequirement> filters = pool.requirements;
  for (const auto& [key, value] : pool.labels) filters.push_back({key, Operator::in, {value}});
  for (api::NodeRequirement& filter : filters) filter.key = std::string(stable_key(filter.key));
  std::erase_if(filters, [&](const auto& filter) { return labels.open_keys.contains(filter.key); });

  for (kube::Labels& set : labels.sets) {
    Offer offer{.pool = index, .added = std::make_shared<const kube::Labels>(std::move(set))};
    const auto passes = [&](const auto& filter) { return meets(offer.label(filter.key), filter); };
    for (offer.type = 0; offer.type < catalog.size(); ++offer.type) {
      offer.instance = &catalog[offer.type];
      for (offer.offering = 0; offer.offering < offer.instance->offerings.size();
           ++offer.offering) {
        offer.price = offer.bought().price;
        if (std::ranges::all_of(filters, passes)) offers.push_back(offer);
      }
    }
  }
}

}  // namespace

std::string_view stable_key(std::string_view key) {
  const auto* const known = std::ranges::find(known_keys, key, &KnownKey::beta);
  return key.empty() || known == std::end(known_keys) ? key : known->stable;
}

bool is_well_known(std::string_view key) {
  return std::ranges::contains(known_keys, key, &KnownKey::stable);
}

const std::string* find_label(const kube::Labels& labels, std::string_view key) {
  auto found = labels.find(key);
  if (found == labels.end()) {
    const auto* const known = std::ranges::find(known_keys, key, &KnownKey::stable);
    if (known != std::end(known_keys)) found = labels.find(known->beta);
  }
  return found == labels.end() ? nullptr : &found->second;
}

bool meets(const std::string* value, const api::NodeRequirement& requirement) {
  if (value == nullptr) return requirement.matches({});
  if (requirement.operator_ == Operator::in)  // The usual case, without a map.
    return std::ranges::contains(requirement.values, *value);
  return requirement.matches({{requirement.key, *value}});
}

const std::string* Offer::label(std::string_view key) const {
  if (const std::string* value = find_label(bought().labels, key)) return value;
  return key == api::node_label::instance_type ? &instance->name : find_label(*added, key);
}

kube::Labels Offer::labels() const {
  kube::Labels all = bought().labels;
  all.emplace(api::node_label::instance_type, instance->name);
  all.add(*added);
  return all;
}

std::vector<Offer> list_offers(const Problem& problem, std::span<const Option* const> options) {
  if (!problem.catalog) return {};
  Interest interest;
  for (const Option* option : options) {
    interest.turn = 0;
    interest.note(option->node_selector);
    for (const Shape& host : option->hosts) interest.note(*host);
  }
  std::vector<Offer> offers;
  for (std::size_t pool = 0; pool < problem.pools.size(); ++pool)
    add_offers(problem, pool, interest, offers);
  // Karpenter breaks a tie of weights by name, descending. Here the price comes between them.
  std::ranges::stable_sort(offers, [&](const Offer& a, const Offer& b) {
    const Pool& of_a = problem.pools[a.pool];
    const Pool& of_b = problem.pools[b.pool];
    return std::tie(of_b.weight, a.price, of_b.name) < std::tie(of_a.weight, b.price, of_a.name);
  });
  return offers;
}

}  // namespace drover::capacity::planner
