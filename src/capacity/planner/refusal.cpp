#include <ranges>

#include <fmt/ranges.h>

#include "api/node_labels.h"
#include "capacity/planner/layout.h"

namespace drover::capacity::planner {
namespace {

// Takes the offers through a pod's conditions one by one, and names the one that leaves none.
class Inquiry {
 public:
  Inquiry(const Need& need, const api::NodeTerm* term, Market& market, const Topology& topology,
          const Allowance& left)
      : need_(need),
        shape_(*need.shape),
        term_(term),
        market_(market),
        sites_(market.sites()),
        topology_(topology),
        left_(left),
        offers_(sites_.new_ones()) {}

  // How far it got, and why no further.
  std::pair<int, std::string> run() {
    int passed = 0;
    for (const auto step : {&Inquiry::labels, &Inquiry::daemons, &Inquiry::size, &Inquiry::taints,
                            &Inquiry::neighbours, &Inquiry::stock, &Inquiry::pool_rules}) {
      if (std::string why = (this->*step)(); !why.empty()) return {passed, std::move(why)};
      ++passed;
    }
    return {passed, need_.profile->wants_company
                        ? "no machine has both room for it and a pod that its affinity asks for"
                        : "no domain that it may use has the variety that minValues asks for"};
  }

 private:
  // Narrows the offers, unless that would leave none.
  bool keep(const Bits& wanted) {
    if (!offers_.intersects(wanted)) return false;
    offers_ &= wanted;
    return true;
  }

  const Offer& first() const { return market_.offer(offers_.next(0)); }
  const Pool& first_pool() const { return market_.problem().pools[first().pool]; }

  std::string labels() {
    const Option& option = *need_.profile->option;
    std::vector<api::NodeRequirement> all = requirements_of(option.node_selector);
    all.append_range(requirements_of(shape_.node_selector));
    if (!option.instance_types.empty())
      all.push_back(
          {.key = std::string(api::node_label::instance_type), .values = option.instance_types});
    if (term_ != nullptr) {
      if (*term_ == api::NodeTerm())
        return "its node affinity has an empty term, which matches nothing";
      all.append_range(term_->match_expressions);
      all.append_range(term_->match_fields);
    }
    std::vector<std::string> met;
    for (const api::NodeRequirement& each : all) {
      const Bits& matching = sites_.matching(each);
      const bool narrows = !(offers_ - matching).empty();
      if (keep(matching)) {
        if (narrows) met.push_back(requirement_text(each));
        continue;
      }
      if (!matching.intersects(sites_.new_ones())) met.clear();
      met.push_back(requirement_text(each));
      return fmt::format("no pool offers a machine with {}", fmt::join(met, " and "));
    }
    return "";
  }

  std::string taints() {
    if (keep(sites_.tolerated_by(shape_, false))) return "";
    const api::Taint& taint = *untolerated(first_pool().taints, shape_.tolerations, false);
    return fmt::format("it does not tolerate the taint {}{}{}:{} of the pool {}", taint.key,
                       taint.value.empty() ? "" : "=", taint.value, taint.effect,
                       first_pool().name);
  }

  std::string daemons() {
    if (!keep(market_.holding_daemons()))
      return "DaemonSets alone overfill every machine that suits it";
    if (keep(sites_.all() - ports_taken(shape_, market_))) return "";
    return fmt::format(
        "a DaemonSet has its host port {} on every machine that suits it",
        fmt::join(shape_.host_ports | std::views::transform(&HostPort::port), " or "));
  }

  static std::string amount_text(std::int64_t millis, std::string_view resource) {
    const bool in_bytes =
        resource == "memory" || resource.ends_with("storage") || resource.starts_with("hugepages-");
    const std::string text =
        in_bytes ? fmt::format("{}Mi", millis / 1000 / (1 << 20)) : fmt::format("{}m", millis);
    return Quantity::parse(text).value_or(Quantity()).text();
  }

  std::string size() {
    // A resource that is short on its own is a plainer cause than a combination.
    const std::size_t count = market_.resources().size();
    for (std::size_t i = count; i-- > 0;) {
      if (!offers_.intersects(market_.with_room(i, need_.request[i]))) return shortfall(i, "");
    }
    for (std::size_t i = count; i-- > 0;) {
      if (!keep(market_.with_room(i, need_.request[i])))
        return shortfall(i, " with room for its other requests");
    }
    return "";
  }

  std::string_view name_of(std::size_t resource) const {
    const std::vector<std::string_view>& names = market_.resources();
    if (names[resource] != Market::unsold) return names[resource];
    return std::ranges::find_if(shape_.requests,
                                [&](const auto& request) {
                                  return request.second.millis() > 0 &&
                                         (request.first == Market::unsold ||
                                          !std::ranges::contains(names, request.first));
                                })
        ->first;
  }

  std::string shortfall(std::size_t resource, std::string_view among) const {
    std::size_t largest = offers_.next(0);
    for (std::size_t site = largest; site != none; site = offers_.next(site + 1)) {
      if (market_.room(site)[resource] > market_.room(largest)[resource]) largest = site;
    }
    const std::string_view name = name_of(resource);
    if (resource == Market::pods) return "no machine that suits it takes another pod";
    const std::string wanted = shape_.requests.find(name)->second.text();
    const std::int64_t most = market_.room(largest)[resource];
    if (most == 0)
      return fmt::format("it needs {} {}, and no machine that suits it{} has any", wanted, name,
                         among);
    return fmt::format("it needs {} {}, and the most on offer{} is {} ({})", wanted, name, among,
                       amount_text(most, name), market_.offer(largest).instance->name);
  }

  std::string neighbours() {
    const auto admitted = [&](const Marks& marks) {
      Bits open = sites_.all();
      topology_.narrow(open, marks);
      return keep(open);
    };
    const Marks& marks = need_.profile->ties.domain;
    for (const Demand& demand : marks.demands) {
      if (admitted({.demands = {demand}})) continue;
      const std::string_view key = topology_.key_of(demand.group);
      if (demand.kind == Demand::Kind::apart)
        return fmt::format("its anti-affinity rules out every {} on offer", key);
      if (!offers_.intersects(
              sites_.matching({std::string(key), api::NodeRequirement::Operator::exists})))
        return fmt::format("no machine that suits it has its topology key {}", key);
      if (demand.kind == Demand::Kind::spread)
        return fmt::format("its spread would pass a skew of {} in every {} on offer", demand.cap,
                           key);
      return fmt::format("no {} on offer has a pod that its affinity asks for", key);
    }
    for (const std::size_t group : marks.member_of) {
      if (admitted({.member_of = {group}})) continue;
      return fmt::format("another pod's anti-affinity or spread keeps it out of every {} on offer",
                         topology_.key_of(group));
    }
    return "";
  }

  std::string stock() {
    Bits available(sites_.size());
    for (const Bits& tier : market_.tiers()) available |= tier;
    if (keep(available)) return "";
    return fmt::format("{} is unavailable: {}", first().instance->name,
                       first().bought().unavailable);
  }

  std::string pool_rules() {
    std::string why;
    while (!offers_.empty()) {
      const Pool& pool = first_pool();
      const Market::Obstacle obstacle = market_.remove_obstacle(offers_, left_, none);
      if (!obstacle) return "";
      if (!why.empty()) continue;
      why = obstacle.limit != nullptr
                ? fmt::format("the pool {} would pass its limit of {} {}", pool.name,
                              pool.limits.at(*obstacle.limit).text(), *obstacle.limit)
                : fmt::format("the pool {} has minValues {} for {}, and fewer suit it", pool.name,
                              *obstacle.min_values->min_values, obstacle.min_values->key);
    }
    return why;
  }

  const Need& need_;
  const PodShape& shape_;
  const api::NodeTerm* term_;
  Market& market_;
  Sites& sites_;
  const Topology& topology_;
  const Allowance& left_;
  Bits offers_;
};

}  // namespace

std::string explain_refusal(const Need& need, Market& market, const Topology& topology,
                            const Allowance& left) {
  const Problem& problem = market.problem();
  if (!need.profile->option->barred.empty()) return need.profile->option->barred;
  if (problem.pools.empty()) return "no node can take it, and there is no NodePool to buy from";
  if (!problem.catalog || problem.catalog->empty())
    return "no node can take it, and the catalogue has no instance types";
  if (market.sites().offers().empty())
    return "no instance type in the catalogue meets the requirements of any NodePool";

  const auto& terms = need.shape->affinity.node_affinity.required.node_selector_terms;
  if (terms.empty()) return Inquiry(need, nullptr, market, topology, left).run().second;
  std::pair<int, std::string> furthest{-1, ""};
  for (const api::NodeTerm& term : terms) {
    auto found = Inquiry(need, &term, market, topology, left).run();
    if (found.first > furthest.first) furthest = std::move(found);
  }
  return furthest.second;
}

}  // namespace drover::capacity::planner
