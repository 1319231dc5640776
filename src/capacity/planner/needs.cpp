#include "capacity/planner/needs.h"

#include <ranges>

#include "api/node_labels.h"

namespace drover::capacity::planner {
namespace {

constexpr std::size_t max_wishes = std::numeric_limits<WishMask>::digits - 1;

// Kubernetes bounds only a pod's bytes, and one pod must not hold up the plan for all the others.
constexpr std::size_t max_pod_rules = 64;
constexpr std::size_t max_node_rules = 1000;
constexpr std::size_t max_host_ports = 1000;
constexpr std::size_t max_rule_values = 10'000;

struct Intricacy {
  std::size_t pod_rules = 0;
  std::size_t node_rules = 0;
  std::size_t values = 0;

  void add(const api::NodeTerm& term) {
    node_rules += std::max(term.match_expressions.size() + term.match_fields.size(), 1UZ);
    for (const auto& each : term.match_expressions) values += each.values.size();
    for (const auto& each : term.match_fields) values += each.values.size();
  }
  void add(const std::optional<kube::LabelSelector>& selector) {
    if (!selector) return;
    values += selector->match_labels.size();
    for (const auto& each : selector->match_expressions)
      values += std::max(each.values.size(), 1UZ);
  }
  void add(const api::Spread& spread) {
    ++pod_rules;
    add(spread.label_selector);
    values += spread.match_label_keys.size();
  }
  void add(const api::PodTerm& term) {
    ++pod_rules;
    add(term.label_selector);
    add(term.namespace_selector);
    values +=
        term.namespaces.size() + term.match_label_keys.size() + term.mismatch_label_keys.size();
  }
  void add(const api::PodAffinity& affinity) {
    for (const api::PodTerm& term : affinity.required) add(term);
    for (const auto& term : affinity.preferred) add(term.pod_affinity_term);
  }
};

std::optional<std::string> excess_of(const PodShape& shape) {
  Intricacy sum{.node_rules = shape.node_selector.size()};
  for (const auto& term : shape.affinity.node_affinity.required.node_selector_terms) sum.add(term);
  for (const auto& term : shape.affinity.node_affinity.preferred) sum.add(term.preference);
  for (const api::Spread& spread : shape.spreads) sum.add(spread);
  sum.add(shape.affinity.pod_affinity);
  sum.add(shape.affinity.pod_anti_affinity);
  for (const auto& [count, most, what] :
       {std::tuple(sum.pod_rules, max_pod_rules, "spreads and pod affinity terms"),
        std::tuple(sum.node_rules, max_node_rules, "requirements on nodes"),
        std::tuple(shape.host_ports.size(), max_host_ports, "host ports"),
        std::tuple(sum.values, max_rule_values, "values in its selectors")}) {
    if (count > most)
      return fmt::format("it has {} {}, and the planner takes at most {}", count, what, most);
  }
  return std::nullopt;
}

std::optional<std::string> excess_of(const Option& option) {
  for (const Shape& host : option.hosts) {
    if (auto excess = excess_of(*host)) return excess;
  }
  return std::nullopt;
}

// Covers what usually tells profiles apart. Equality decides.
struct ProfileHash {
  std::size_t value = 0;

  void mix(std::size_t more) { value = (std::rotl(value, 23) ^ more) * 0x9e3779b97f4a7c15; }
  void add(const std::string& text) { mix(std::hash<std::string>()(text)); }
  void add(const kube::Labels& labels) {
    for (const auto& [key, each] : labels) {
      add(key);
      add(each);
    }
  }
  void add_values(const auto& requirements) {
    for (const auto& requirement : requirements) {
      add(requirement.key);
      for (const std::string& each : requirement.values) add(each);
    }
  }
  void add_term(const auto& term) {
    mix(term.topology_key.size());
    if (!term.label_selector) return;
    add(term.label_selector->match_labels);
    add_values(term.label_selector->match_expressions);
  }
  void add(const PodShape& shape) {
    add(shape.ns);
    add(shape.labels);
    add(shape.node_selector);
    for (const auto& term : shape.affinity.node_affinity.required.node_selector_terms) {
      add_values(term.match_expressions);
      add_values(term.match_fields);
    }
    for (const auto& term : shape.spreads) add_term(term);
    for (const auto& term : shape.affinity.pod_affinity.required) add_term(term);
    for (const auto& term : shape.affinity.pod_anti_affinity.required) add_term(term);
    add_rarities(shape);
  }
  void add_rarities(const PodShape& shape) {
    for (const auto& term : shape.affinity.node_affinity.preferred)
      add_values(term.preference.match_expressions);
    for (const auto& term : shape.affinity.pod_affinity.preferred) add_term(term.pod_affinity_term);
    for (const auto& term : shape.affinity.pod_anti_affinity.preferred)
      add_term(term.pod_affinity_term);
    for (const HostPort& port : shape.host_ports) mix(static_cast<std::size_t>(port.port));
    for (const api::Toleration& toleration : shape.tolerations) {
      add(toleration.key);
      add(toleration.value);
    }
  }
};

auto profile_fields(const PodShape& shape, const Option& option) {
  return std::tie(shape.ns, shape.labels, shape.spreads, shape.affinity, shape.node_selector,
                  shape.tolerations, shape.host_ports, option.node_selector, option.instance_types,
                  option.barred);
}

template <class Term>
std::vector<Term> heaviest_first(std::vector<Term> terms) {
  std::ranges::stable_sort(terms, std::greater(), &Term::weight);
  return terms;
}

Profile::Stage stage_of(const Ties& ties) {
  using enum Demand::Kind;
  const auto any = [&](auto&& holds) {
    return std::ranges::any_of(ties.host.demands, holds) ||
           std::ranges::any_of(ties.domain.demands, holds);
  };
  if (any([](const Demand& each) { return each.kind == together && each.self == 0; }))
    return Profile::Stage::follower;
  if (any([](const Demand& each) { return each.kind == apart; })) return Profile::Stage::solitary;
  if (std::ranges::contains(ties.domain.demands, spread, &Demand::kind))
    return Profile::Stage::spread;
  return any([](const Demand&) { return true; }) ? Profile::Stage::tied : Profile::Stage::free;
}

}  // namespace

void Profile::resolve(std::size_t term, WishMask kept, Bits& sites, Ties& all) const {
  sites = terms[term];
  all = ties;
  for (; kept != 0; kept &= kept - 1) {
    const Wish& wish = wishes[static_cast<std::size_t>(std::countr_zero(kept))];
    if (wish.sites) sites &= *wish.sites;
    all.host.demands.append_range(wish.ties.host.demands);
    all.domain.demands.append_range(wish.ties.domain.demands);
  }
}

Menus::Menus(const Problem& problem) {
  static const Option hostless;
  std::unordered_map<const std::vector<Option>*, std::size_t> seen;
  first_of.reserve(problem.replicas.size());
  for (const Replica& replica : problem.replicas) {
    const auto [entry, is_new] = seen.try_emplace(replica.options.get(), options.size());
    first_of.push_back(entry->second);
    if (!is_new || !replica.options) continue;
    for (const Option& option : *replica.options) {
      const std::optional<std::string> excess = excess_of(option);
      if (excess) excesses.emplace(options.size(), *excess);
      options.push_back(excess ? &hostless : &option);
    }
  }
}

Needs::Needs(const Menus& menus, Market& market, Topology& topology)
    : market_(market), topology_(topology) {
  for (const Option* option : menus.options) {
    for (const Shape& host : option->hosts) hosts_.push_back(intern(*host, *option));
    starts_.push_back(hosts_.size());
  }
  for (const ExistingNode& node : market.problem().nodes) {
    for (const Shape& resident : node.residents) {
      const auto [entry, is_new] = residents_.try_emplace(resident.get());
      if (!is_new) continue;
      const auto& terms = resident->affinity.pod_anti_affinity.required;
      for (const api::PodTerm& term : terms | std::views::take(max_pod_rules))
        topology.demand_distance(*resident, term, entry->second);
    }
  }
  for (auto& [resident, ties] : residents_) topology.enrol(*resident, ties);
  for (Profile& profile : profiles_) finish(profile);
}

const Need* Needs::intern(const PodShape& shape, const Option& option) {
  ProfileHash hash;
  hash.add(shape);
  hash.add(option.node_selector);
  const Profile* profile = nullptr;
  for (auto [it, end] = profiles_by_hash_.equal_range(hash.value); it != end && !profile; ++it) {
    if (profile_fields(*it->second->shape, *it->second->option) == profile_fields(shape, option))
      profile = it->second;
  }
  if (profile == nullptr) {
    Profile& added = profiles_.emplace_back(&shape, &option);
    add_terms(added);
    add_demands(added);
    profile = profiles_by_hash_.emplace(hash.value, &added)->second;
  }

  Amounts request = market_.request_of(shape);
  // Its amounts do not say which resource is missing, and its refusal must.
  if (market_.asks_unsold(request))
    return &needs_.emplace_back(needs_.size(), profile, &shape, std::move(request));
  for (const std::int64_t amount : request) hash.mix(static_cast<std::size_t>(amount));
  for (auto [it, end] = needs_by_hash_.equal_range(hash.value); it != end; ++it) {
    if (it->second->profile == profile && it->second->request == request) return it->second;
  }
  const Need& added = needs_.emplace_back(needs_.size(), profile, &shape, std::move(request));
  return needs_by_hash_.emplace(hash.value, &added)->second;
}

void Needs::add_terms(Profile& profile) {
  Sites& sites = market_.sites();
  const PodShape& shape = *profile.shape;
  const Option& option = *profile.option;
  Bits common = sites.matching(shape.node_selector) & sites.matching(option.node_selector) &
                sites.tolerated_by(shape, false);
  common -= ports_taken(shape, market_);
  if (!option.barred.empty()) common -= sites.new_ones();
  if (!option.instance_types.empty()) {
    common -= sites.new_ones() - sites.matching({.key = std::string(api::node_label::instance_type),
                                                 .values = option.instance_types});
  }
  for (const api::NodeTerm& term : shape.affinity.node_affinity.required.node_selector_terms)
    profile.terms.push_back(sites.matching(term) & common);
  if (profile.terms.empty()) profile.terms.push_back(std::move(common));
}

void Needs::add_demands(Profile& profile) {
  Sites& sites = market_.sites();
  const PodShape& shape = *profile.shape;
  const Bits selected = sites.selected_by(shape) & sites.matching(profile.option->node_selector);
  for (const api::Spread& spread : shape.spreads) {
    if (spread.when_unsatisfiable == api::Spread::When::do_not_schedule)
      topology_.demand_spread(shape, spread, selected, profile.ties);
  }
  topology_.demand_company(shape, shape.affinity.pod_affinity.required, profile.ties);
  for (const api::PodTerm& term : shape.affinity.pod_anti_affinity.required)
    topology_.demand_distance(shape, term, profile.ties);
  for (const HostPort& port : shape.host_ports) topology_.demand_port(port, profile.ties);
  profile.wants_company = !shape.affinity.pod_affinity.required.empty();
  profile.stage = stage_of(profile.ties);
  add_wishes(profile, selected);
}

// In the reverse of the order in which Karpenter gives them up.
void Needs::add_wishes(Profile& profile, const Bits& selected) {
  Sites& sites = market_.sites();
  const PodShape& shape = *profile.shape;
  std::vector<Wish>& wishes = profile.wishes;
  if (Bits welcome = sites.tolerated_by(shape, true); welcome != sites.tolerated_by(shape, false))
    wishes.emplace_back(std::move(welcome));
  for (const api::Spread& spread : shape.spreads) {
    if (spread.when_unsatisfiable == api::Spread::When::schedule_anyway)
      topology_.demand_spread(shape, spread, selected, wishes.emplace_back().ties);
  }
  for (const auto& term : heaviest_first(shape.affinity.node_affinity.preferred))
    wishes.emplace_back(sites.matching(term.preference));
  for (const auto& term : heaviest_first(shape.affinity.pod_anti_affinity.preferred))
    topology_.demand_distance(shape, term.pod_affinity_term, wishes.emplace_back().ties);
  for (const auto& term : heaviest_first(shape.affinity.pod_affinity.preferred)) {
    topology_.demand_company(shape, std::span(&term.pod_affinity_term, 1),
                             wishes.emplace_back().ties);
    if (stage_of(wishes.back().ties) == Profile::Stage::follower)
      profile.stage = Profile::Stage::follower;
  }
}

void Needs::finish(Profile& profile) {
  topology_.enrol(*profile.shape, profile.ties);
  // Early pods could skew a spread so far that its owners, which come later, find no domain.
  if (profile.stage <= Profile::Stage::spread) {
    if (auto demands = topology_.courtesies(profile.ties.domain); !demands.empty())
      profile.wishes.emplace_back().ties.domain.demands = std::move(demands);
  }
  if (profile.wishes.size() > max_wishes) profile.wishes.resize(max_wishes);
}

Bits ports_taken(const PodShape& shape, Market& market) {
  Bits taken(market.sites().size());
  const std::vector<Shape>& daemons = market.problem().daemons;
  for (std::size_t i = 0; i < daemons.size(); ++i) {
    if (std::ranges::find_first_of(shape.host_ports, daemons[i]->host_ports, clash) !=
        shape.host_ports.end())
      taken |= market.runs_daemon(i);
  }
  return taken;
}

}  // namespace drover::capacity::planner
