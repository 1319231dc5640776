#include <ranges>

#include <fmt/ranges.h>

#include "api/node_labels.h"
#include "capacity/disruption.h"
#include "capacity/flavor_option.h"

// A consolidation has two phases, each an annotation on the claims that are to go. While they are
// `emptying` their replacements start; once they are `moving`, so do their pods' successors.
namespace drover::capacity::managed {
namespace {

constexpr std::size_t most_at_once = 8;
constexpr std::size_t singles_per_search = 16;
constexpr double least_saving = 1e-6;
// The pods' marks are written beside the claims', and their cache may show them this much later.
constexpr Duration mark_skew = 2s;
constexpr Duration successor_patience = 2min;

using Hosts = std::span<Host* const>;

std::string setback_key(const Host& host) { return "consolidation/" + host.claim->metadata.name; }

std::optional<double> price_of(const Pass& pass, const Host& host) {
  if (!pass.world.catalog) return std::nullopt;
  const Catalog& catalog = *pass.world.catalog;
  const auto type =
      std::ranges::find(catalog, kube::value_of(host.view.labels, api::node_label::instance_type),
                        &InstanceType::name);
  if (type == catalog.end()) return host.purchase.price;
  const auto offering = std::ranges::find(
      type->offerings, offering_key(host.view.labels),
      [&](const Offering& each) { return offering_key(type->name, each.labels); });
  return offering == type->offerings.end() ? host.purchase.price : offering->price;
}

// Only `models` can start a successor before the pod stops.
bool is_replaceable(const Pod& pod) {
  return !pod.label(marks::service).empty() && group_of(pod).empty() && pod.is_released() &&
         !pod.metadata.deletion_timestamp && kube::is_true(pod.status.conditions, "Ready");
}

// What `models` will start in its place, or nothing if it cannot move.
std::optional<Replica> successor_of(Pass& pass, const Pod& pod, const Host& host) {
  if (!is_replaceable(pod)) return std::nullopt;
  const auto flavors = pass.flavors_of(pod);
  const api::Flavor* flavor = flavors ? flavor_on(host, pod, *flavors) : nullptr;
  if (flavor == nullptr || !anchorage_of(pass, pod, host).empty()) return std::nullopt;
  PodShape shape = *pod.shape;
  shape.node_selector.erase(std::string(keys::claim));
  return Replica{{pod.name()},
                 std::make_shared<const std::vector<Option>>(
                     1, option_of(*flavor, {pass.tolerant(std::move(shape))}))};
}

// Where the pods of `old` would go. They stay residents too, since each outlives its successor's
// start.
std::optional<Plan> plan_without(Pass& pass, Problem& problem, Hosts old) {
  problem.replicas.clear();
  for (const Host* host : old) {
    for (const Pod* pod : host->pods) {
      auto successor = successor_of(pass, *pod, *host);
      if (!successor) return std::nullopt;
      problem.replicas.push_back(std::move(*successor));
    }
  }
  for (auto [node, host] : std::views::zip(problem.nodes, pass.hosts)) {
    // Moving to an empty node, which would otherwise be released, saves nothing.
    const bool empty = host.claim != nullptr && host.is_idle() && !old[0]->is_emptying();
    node.closed = host.view.closed || empty || std::ranges::contains(old, &host);
  }
  Plan plan = solve(problem);
  if (!std::ranges::all_of(plan.outcomes,
                           [](const Outcome& outcome) { return outcome.option.has_value(); }))
    return std::nullopt;
  return plan;
}

void mark(Pass& pass, const Host& host, std::string_view key) {
  pass.annotate(kube::ref(*host.claim), host.claim->metadata,
                {{std::string(key), format_timestamp(pass.world.now, 3)}});
}

bool start(Pass& pass, Problem& problem, Hosts old) {
  const std::optional<Plan> plan = plan_without(pass, problem, old);
  if (!plan) return false;
  double old_price = 0;
  double new_price = 0;
  std::vector<std::string_view> names;
  for (const Host* host : old) {
    old_price += price_of(pass, *host).value_or(0);
    names.emplace_back(host->claim->metadata.name);
  }
  for (const Machine& machine : plan->machines) new_price += machine.price;
  if (!plan->machines.empty() &&
      (new_price > old_price - least_saving ||
       pass.launching() + plan->machines.size() > pass.settings.max_launching))
    return false;

  const kube::Labels replaces{{std::string(keys::replaces), fmt::to_string(fmt::join(names, ","))}};
  for (const Machine& machine : plan->machines) {
    Order order = order_of(pass.sources[machine.pool], *problem.catalog, machine);
    order.purchase.model = old[0]->pods[0]->label(marks::model);
    pass.buy(std::move(order), old[0]->claim->metadata.uid, replaces);
  }
  const std::string whither =
      plan->machines.empty()
          ? "other nodes"
          : fmt::format("machines that cost {:g} an hour, in place of {:g}", new_price, old_price);
  for (const Host* host : old) {
    mark(pass, *host, keys::emptying);
    pass.out.writes.back().reports.push_back(
        {kube::ref(*host->claim), normal("Consolidating", "its pods move to " + whither)});
  }
  return true;
}

bool is_candidate(Pass& pass, const Allowance& allowance, const Host& host) {
  if (host.claim == nullptr || host.leaving || host.pods.empty() || !host.expected.empty())
    return false;
  const api::NodePool* pool = pass.pool_named(host.pool);
  if (pool == nullptr || pool->spec.disruption.consolidation_policy == "WhenEmpty" ||
      pass.memory.ledger.in_force(setback_key(host), pass.world.now) != nullptr)
    return false;
  if (!std::ranges::all_of(host.pods, [](const Pod* pod) {
        return is_replaceable(*pod) && pod->annotation(marks::move).empty();
      }))
    return false;
  const std::optional<WallTime> due = disruptable_at(pass, host);
  if (!due || !pass.is_past(*due)) return false;
  for (const Pod* pod : host.pods) {
    if (const std::string why = anchorage_of(pass, *pod, host); !why.empty()) {
      pass.tell(kube::ref(*pod), normal("MoveBlocked", why));
      return false;
    }
  }
  return allowance.left(host.pool, "Underutilized") > 0;
}

void search(Pass& pass, const Allowance& allowance) {
  std::vector<Host*> candidates;
  for (Host& host : pass.hosts) {
    if (is_candidate(pass, allowance, host)) candidates.push_back(&host);
  }
  Memory& memory = pass.memory;
  if (candidates.empty() || !pass.is_past(memory.next_search)) return;
  memory.next_search = pass.world.now + 1s + 10ms * std::ssize(pass.hosts);
  // The most money for the fewest moves comes first.
  std::ranges::stable_sort(candidates, std::greater(), [](const Host* host) {
    return host->purchase.price.value_or(0) / static_cast<double>(host->pods.size());
  });

  Problem problem = pass.problem();
  std::vector<Host*> together;
  for (Host* host : candidates) {
    if (together.size() < most_at_once && std::ranges::count(together, host->pool, &Host::pool) <
                                              allowance.left(host->pool, "Underutilized"))
      together.push_back(host);
  }
  for (; together.size() > 1; together.pop_back()) {
    if (start(pass, problem, together)) return;
  }
  for (std::size_t tried = 0; memory.search_from < candidates.size(); ++tried) {
    if (tried == singles_per_search) {
      pass.wake_by(memory.next_search);
      return;
    }
    if (start(pass, problem, {&candidates[memory.search_from++], 1})) break;
  }
  memory.search_from = 0;
}

void call_off(Pass& pass, Hosts old, const std::string& why) {
  for (const Host* host : old) {
    pass.avoid(setback_key(*host), why);
    pass.tell(kube::ref(*host->claim), warning("ConsolidationCalledOff", why));
    pass.annotate(kube::ref(*host->claim), host->claim->metadata,
                  {{std::string(keys::emptying), ""}, {std::string(keys::moving), ""}});
  }
}

WallTime marked_at(const Host& host, std::string_view key) {
  return parse_timestamp(host.annotation(key)).value_or(WallTime());
}

void move_when_ready(Pass& pass, const Allowance& allowance, Hosts old) {
  Problem problem = pass.problem();
  const std::optional<Plan> plan = plan_without(pass, problem, old);
  if (!plan || !plan->machines.empty()) {
    call_off(pass, old, "its pods can no longer go where they were to");
    return;
  }
  for (const auto& [replica, outcome] : std::views::zip(problem.replicas, plan->outcomes)) {
    if (!pass.hosts[outcome.seats[0].index].unreadiness(*replica.options->front().hosts[0]).empty())
      return;
  }
  // These hosts are counted already.
  if (std::ranges::any_of(
          old, [&](const Host* host) { return allowance.left(host->pool, "Underutilized") < 0; })) {
    call_off(pass, old, "the pool's disruption budget no longer allows it");
    return;
  }
  for (const Host* host : old) {
    mark(pass, *host, keys::moving);
    for (const Pod* pod : host->pods) {
      if (Write* write =
              pass.annotate(kube::ref(*pod), pod->metadata,
                            {{std::string(marks::move), std::string(marks::move_to_consolidate)}}))
        write->reports.push_back(
            {kube::ref(*pod), normal("Moving", "its node is being consolidated")});
    }
  }
}

bool has_successor(const Pass& pass, const Pod& pod, WallTime since) {
  return std::ranges::any_of(pass.world.pods, [&](const auto& other) {
    return other.get() != &pod && other->metadata.ns == pod.metadata.ns &&
           other->label(marks::service) == pod.label(marks::service) &&
           other->metadata.creation_timestamp >=
               WallTime(std::chrono::floor<std::chrono::seconds>(since));
  });
}

void carry_on(Pass& pass, const Allowance& allowance, Hosts old) {
  const Duration limit = pass.settings.move_deadline;
  if (pass.is_past(marked_at(*old[0], keys::emptying) + limit)) {
    call_off(pass, old, fmt::format("it was not done within {}", format_duration(limit)));
    return;
  }
  WallTime moving_since;
  for (const Host* host : old)
    moving_since = std::max(moving_since, marked_at(*host, keys::moving));
  if (moving_since == WallTime()) {
    move_when_ready(pass, allowance, old);
    return;
  }
  for (const Host* host : old) {
    const auto staying = std::ranges::find_if(host->pods, [&](const Pod* pod) {
      if (pod->metadata.deletion_timestamp) return false;
      if (pod->annotation(marks::move) != marks::move_to_consolidate)
        return pass.is_past(moving_since + mark_skew);
      return pass.is_past(moving_since + successor_patience) &&
             !has_successor(pass, *pod, moving_since);
    });
    if (staying != host->pods.end()) {
      call_off(pass, old, fmt::format("{} is not moving", (*staying)->name()));
      return;
    }
  }
}

// A mark on a pod whose node is staying would move it for nothing.
void remove_stray_marks(Pass& pass, const Host& host) {
  for (const Pod* pod : host.pods) {
    if (pod->annotation(marks::move) == marks::move_to_consolidate &&
        !pod->metadata.deletion_timestamp)
      pass.annotate(kube::ref(*pod), pod->metadata, {{std::string(marks::move), ""}});
  }
}

}  // namespace

void consolidate(Pass& pass, const Allowance& allowance, bool may_start) {
  std::vector<Host*> old;
  for (Host& host : pass.hosts) {
    if (host.claim == nullptr || host.leaving) continue;
    if (host.is_emptying())
      old.push_back(&host);
    else if (pass.memory.ledger.in_force(setback_key(host), pass.world.now) != nullptr)
      remove_stray_marks(pass, host);
  }
  if (!old.empty())
    carry_on(pass, allowance, old);
  else if (may_start)
    search(pass, allowance);
}

}  // namespace drover::capacity::managed
