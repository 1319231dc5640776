#include "capacity/planner/market.h"

#include <ranges>

#include "api/node_labels.h"

namespace drover::capacity::planner {
namespace {

constexpr std::int64_t one_unit = 1000;
constexpr std::int64_t default_pods = 110;  // The kubelet's.
// Far beyond any machine, and small enough to add. No room is as large as the largest request.
constexpr std::int64_t max_amount = std::int64_t{1} << 61;

std::int64_t amount_of(const Quantity& quantity) {
  return std::clamp<std::int64_t>(quantity.millis(), 0, max_amount);
}

Quantity quantity_in(const api::ResourceList& list, std::string_view resource, const Pool* pool) {
  const auto found = list.find(resource);
  if (found == list.end()) return Quantity(resource == "pods" ? default_pods : 0);
  if (pool == nullptr) return found->second;
  const auto factor = pool->multipliers.find(resource);
  return factor == pool->multipliers.end() ? found->second : found->second * factor->second;
}

void take_from(Amounts& room, AmountsView request) {
  for (std::size_t i = 0; i < room.size(); ++i)
    room[i] = std::max<std::int64_t>(room[i] - request[i], 0);
}

std::set<std::string_view> resources_sold(const Problem& problem) {
  std::set<std::string_view> sold;
  for (const ExistingNode& node : problem.nodes)
    sold.insert_range(std::views::keys(node.allocatable));
  if (!problem.catalog) return sold;
  for (const InstanceType& type : *problem.catalog)
    sold.insert_range(std::views::keys(type.allocatable));
  return sold;
}

}  // namespace

Ladder::Ladder(AmountsView amount_at, std::size_t sites) {
  std::ranges::unique_copy(amount_at, std::back_inserter(steps_));
  std::ranges::sort(steps_);
  steps_.erase(std::ranges::unique(steps_).begin(), steps_.end());
  rungs_.assign(steps_.size() + 1, Bits(sites));
  auto step = steps_.begin();
  for (std::size_t site = 0; site < amount_at.size(); ++site) {
    if (*step != amount_at[site]) step = std::ranges::lower_bound(steps_, amount_at[site]);
    rungs_[static_cast<std::size_t>(step - steps_.begin())].add(site);
  }
  for (std::size_t i = steps_.size(); i > 0; --i) rungs_[i - 1] |= rungs_[i];
}

Market::Market(const Problem& problem, std::span<const Option* const> options)
    : problem_(problem), sites_(problem, list_offers(problem, options)) {
  const std::set<std::string_view> sold = resources_sold(problem);
  for (const Option* option : options) {
    for (const Shape& host : option->hosts) add_resources(host->requests, sold);
  }
  for (const Shape& daemon : problem.daemons) {
    add_resources(daemon->requests, sold);
    daemon_sites_.push_back(sites_.selected_by(*daemon) & sites_.tolerated_by(*daemon, false) &
                            sites_.new_ones());
  }
  measure_offers();
  measure_nodes();
  for (std::size_t pool = 0; pool < problem.pools.size(); ++pool) {
    add_limits(problem.pools[pool]);
    add_varieties(pool);
  }

  std::optional<std::int32_t> weight;
  for (std::size_t site = 0; site < sites_.offers().size(); ++site) {
    if (!offer(site).bought().unavailable.empty() || !holding_daemons_.has(site)) continue;
    const std::int32_t own = problem.pools[offer(site).pool].weight;
    if (std::exchange(weight, own) != own) tiers_.emplace_back(sites_.size());
    tiers_.back().add(site);
  }
}

void Market::add_resources(const api::ResourceList& list, const std::set<std::string_view>& sold) {
  for (const std::string& name : std::views::keys(list)) {
    if (std::ranges::contains(resources_, name)) continue;
    if (sold.contains(name)) {
      resources_.emplace_back(name);
    } else if (unsold_at_ == none) {
      unsold_at_ = resources_.size();
      resources_.push_back(unsold);
    }
  }
}

Amounts Market::request_of(const PodShape& shape) const {
  Amounts request(resources_.size());
  for (const auto& [name, quantity] : shape.requests) {
    const auto index =
        static_cast<std::size_t>(std::ranges::find(resources_, name) - resources_.begin());
    if (index < request.size() && index != unsold_at_) {
      request[index] = amount_of(quantity);
    } else if (unsold_at_ != none && amount_of(quantity) > 0) {
      request[unsold_at_] = one_unit;
    }
  }
  request[pods] = one_unit;
  return request;
}

Amounts Market::room_in(const api::ResourceList& allocatable, const Pool* pool) const {
  Amounts room;
  room.reserve(resources_.size());
  for (const std::string_view name : resources_)
    room.push_back(std::min(amount_of(quantity_in(allocatable, name, pool)), max_amount - 1));
  if (unsold_at_ != none) room[unsold_at_] = 0;
  return room;
}

void Market::measure_offers() {
  std::vector<Amounts> daemons;
  daemons.reserve(problem_.daemons.size());
  for (const Shape& daemon : problem_.daemons) daemons.push_back(request_of(*daemon));

  holding_daemons_ = Bits(sites_.size());
  std::vector<Amounts> columns(resources_.size());
  const Offer* last = nullptr;  // Offers of one type tend to be neighbours.
  Amounts whole;
  Amounts room;
  for (std::size_t site = 0; site < sites_.offers().size(); ++site) {
    const Offer& each = offer(site);
    if (last == nullptr || last->type != each.type || last->pool != each.pool)
      whole = room_in(each.instance->allocatable, &problem_.pools[each.pool]);
    last = &each;
    room = whole;
    bool holds = true;
    for (std::size_t daemon = 0; daemon < daemons.size(); ++daemon) {
      if (!daemon_sites_[daemon].has(site)) continue;
      holds = holds && fits(daemons[daemon], room);
      take_from(room, daemons[daemon]);
    }
    if (holds) holding_daemons_.add(site);
    room_.append_range(room);
    for (std::size_t i = 0; i < room.size(); ++i) columns[i].push_back(room[i]);
  }
  for (const Amounts& column : columns) room_ladders_.emplace_back(column, sites_.size());
}

void Market::measure_nodes() {
  for (const ExistingNode& node : problem_.nodes) {
    Amounts room = room_in(node.allocatable, nullptr);
    for (const Shape& resident : node.residents) take_from(room, request_of(*resident));
    if (node.closed) room[pods] = 0;
    room_.append_range(room);
  }
}

void Market::add_limits(const Pool& pool) {
  Amounts& left = allowance_.emplace_back();
  std::vector<Limit>& limits = limits_.emplace_back();
  if (!problem_.catalog) return;
  for (const auto& [resource, limit] : pool.limits) {
    const auto used = pool.used.find(resource);
    left.push_back(amount_of(used == pool.used.end() ? limit : limit - used->second));
    Amounts by_type;
    for (const InstanceType& type : *problem_.catalog) {
      by_type.push_back(
          resource == "nodes" ? one_unit : amount_of(quantity_in(type.capacity, resource, &pool)));
    }
    Amounts charge_at;
    charge_at.reserve(sites_.offers().size());
    for (const Offer& each : sites_.offers()) charge_at.push_back(by_type[each.type]);
    Ladder charges(charge_at, sites_.size());
    limits.push_back({&resource, std::move(charge_at), std::move(charges)});
  }
}

void Market::add_varieties(std::size_t pool) {
  std::vector<Variety>& varieties = varieties_.emplace_back();
  for (const api::NodeRequirement& each : problem_.pools[pool].requirements) {
    if (each.min_values.value_or(1) > 1) varieties.push_back({&each, &sites_.column(each.key)});
  }
  if (varieties.empty()) return;
  const auto fixed_value = [&](std::string_view key, std::size_t site) {
    const Sites::Column& column = sites_.column(key);
    return std::ranges::contains(varieties, &column, &Variety::column) ? 0 : column.value_at[site];
  };
  outlet_at_.resize(sites_.offers().size());
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> numbers;
  const Bits& own = sites_.of_pool(pool);
  for (std::size_t site = own.next(0); site != none; site = own.next(site + 1)) {
    const auto [entry, is_new] =
        numbers.try_emplace({fixed_value(api::node_label::zone, site),
                             fixed_value(api::node_label::capacity_type, site)},
                            outlets_.size());
    if (is_new) outlets_.emplace_back(sites_.size());
    outlets_[entry->second].add(site);
    outlet_at_[site] = entry->second;
  }
}

void Market::keep_fitting(Bits& offers, AmountsView load) const {
  for (std::size_t i = 0; i < load.size(); ++i) {
    if (load[i] > 0) offers &= with_room(i, load[i]);
  }
}

void Market::charge(Allowance& left, std::size_t site, std::int64_t machines) const {
  const std::size_t pool = offer(site).pool;
  for (std::size_t i = 0; i < limits_[pool].size(); ++i)
    left[pool][i] -= limits_[pool][i].charge_at[site] * machines;
}

std::size_t Market::first_fitting(const Bits& offers, const Bits& within, AmountsView load) const {
  conditions_ = {&offers, &within};
  for (std::size_t i = 0; i < load.size(); ++i) {
    if (load[i] > 0) conditions_.push_back(&with_room(i, load[i]));
  }
  return Bits::first_in_all(conditions_);
}

std::size_t Market::cheapest(const Bits& offers, const Bits& within, AmountsView load,
                             const Allowance& left, std::size_t traded) const {
  const std::size_t site = first_fitting(offers, within, load);
  if (site == none ||
      (varieties_[offer(site).pool].empty() && broken_limit(site, left, traded) == none))
    return site;
  Bits rest = offers & within;
  keep_fitting(rest, load);
  while (remove_obstacle(rest, left, traded)) {
  }
  return rest.next(0);
}

Bits Market::beyond(const Allowance& left) const {
  Bits found(sites_.size());
  for (std::size_t pool = 0; pool < limits_.size(); ++pool) {
    for (const auto& [limit, most] : std::views::zip(limits_[pool], left[pool]))
      found |= limit.charges.at_least(most + 1) & sites_.of_pool(pool);
  }
  return found;
}

std::int64_t Market::refund(const Limit& limit, std::size_t pool, std::size_t traded) const {
  return traded != none && offer(traded).pool == pool ? limit.charge_at[traded] : 0;
}

// Which of its pool's limits, or `none`.
std::size_t Market::broken_limit(std::size_t site, const Allowance& left,
                                 std::size_t traded) const {
  const std::size_t pool = offer(site).pool;
  for (std::size_t i = 0; i < limits_[pool].size(); ++i) {
    const Limit& limit = limits_[pool][i];
    if (limit.charge_at[site] > left[pool][i] + refund(limit, pool, traded)) return i;
  }
  return none;
}

Market::Obstacle Market::remove_obstacle(Bits& offers, const Allowance& left,
                                         std::size_t traded) const {
  const std::size_t site = offers.next(0);
  if (site == none) return {};
  const std::size_t pool = offer(site).pool;
  if (const std::size_t broken = broken_limit(site, left, traded); broken != none) {
    const Limit& limit = limits_[pool][broken];
    const std::int64_t most = left[pool][broken] + refund(limit, pool, traded);
    offers -= limit.charges.at_least(most + 1) & sites_.of_pool(pool);
    return {.limit = limit.resource};
  }
  for (const Variety& rule : varieties_[pool]) {
    if (std::cmp_equal(varied(site, offers, rule).size(), *rule.requirement->min_values)) continue;
    offers -= outlets_[outlet_at_[site]];
    return {.min_values = rule.requirement};
  }
  return {};
}

// From `site` on, one offer of its outlet for each value of the rule's key, up to as many as it
// asks.
std::vector<std::size_t> Market::varied(std::size_t site, const Bits& offers,
                                        const Variety& rule) const {
  const std::vector<std::uint32_t>& value_at = rule.column->value_at;
  std::vector<std::size_t> found;
  for (std::size_t other = site;
       other != none && std::cmp_less(found.size(), *rule.requirement->min_values);
       other = offers.next(other + 1)) {
    const auto same = [&](std::size_t each) { return value_at[each] == value_at[other]; };
    if (outlets_[outlet_at_[site]].has(other) && value_at[other] != 0 &&
        std::ranges::none_of(found, same))
      found.push_back(other);
  }
  return found;
}

std::vector<std::size_t> Market::alternatives(std::size_t site, const Bits& offers,
                                              AmountsView load) const {
  std::vector<std::size_t> all{site};
  for (const Variety& rule : varieties_[offer(site).pool]) {
    Bits fitting = offers;
    keep_fitting(fitting, load);
    all.append_range(varied(site, fitting, rule));
  }
  return all;
}

Bulk bulk_of(AmountsView request) {
  // Storage and huge pages are counted in bytes, and would drown the devices.
  constexpr std::int64_t most_devices = 1'000'000 * one_unit;
  std::int64_t devices = 0;
  for (const std::int64_t amount : request.subspan(Market::memory + 1))
    devices += amount < most_devices ? amount : 0;
  return {devices, request[Market::cpu], request[Market::memory]};
}

}  // namespace drover::capacity::planner
