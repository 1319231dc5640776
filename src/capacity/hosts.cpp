#include <ranges>

#include "api/node_labels.h"
#include "capacity/pass.h"

// The machines that exist or are on their way, what is on them, and what they teach.
namespace drover::capacity::managed {
namespace {

template <class Map>
void overlay(Map& base, const Map& over) {
  for (const auto& [key, value] : over) base[key] = value;
}

bool is_usable(const api::Node& node) {
  return kube::is_true(node.status.conditions, "Ready") && !node.spec.unschedulable &&
         !node.metadata.deletion_timestamp;
}

void add_hosts(Pass& pass) {
  ByName<Host*> by_provider_id;
  for (const auto& claim : pass.world.claims) {
    if (!is_ours(*claim)) continue;
    const kube::ObjectMeta& metadata = claim->metadata;
    Host& host = pass.hosts.emplace_back(
        Host{.id = "claim/" + metadata.name,
             .claim = claim.get(),
             .purchase = purchase_of(*claim),
             .pool = std::string(kube::value_of(metadata.labels, keys::pool)),
             .leaving = metadata.deletion_timestamp || pass.memory.doomed.contains(metadata.uid)});
    pass.by_claim[metadata.name] = &host;
    if (!claim->status.provider_id.empty()) by_provider_id[claim->status.provider_id] = &host;
  }
  for (const auto& node : pass.world.nodes) {
    const kube::ObjectMeta& metadata = node->metadata;
    const auto ours = by_provider_id.find(node->spec.provider_id);
    Host& host =
        ours != by_provider_id.end()
            ? *ours->second
            : pass.hosts.emplace_back(Host{
                  .id = "node/" + metadata.name,
                  .pool = std::string(kube::value_of(metadata.labels, api::node_label::pool))});
    host.node = node.get();
    host.leaving = host.leaving || metadata.deletion_timestamp;
    pass.by_node[metadata.name] = &host;
    // A node that outlives its claim keeps the name from being used again.
    if (const auto name = metadata.labels.find(keys::claim); name != metadata.labels.end())
      pass.by_claim.try_emplace(name->second, &host);
  }
}

// How many of each device the node advertises for every one that its provider launched.
ByName<std::int64_t> slicing_of(const api::NodeClaim& claim, const api::Node& node) {
  ByName<std::int64_t> factors;
  for (const auto& [name, launched] : claim.status.capacity) {
    const std::int64_t advertised = api::amount_of(node.status.capacity, name).units();
    if (is_extended(name) && launched.units() > 0 && advertised > 0 &&
        advertised % launched.units() == 0)
      factors[name] = advertised / launched.units();
  }
  return factors;
}

void learn_multipliers(Pass& pass) {
  auto& learned = pass.memory.ledger.multipliers;
  All<api::NodeClaim> claims = pass.world.claims;
  std::ranges::stable_sort(claims, {},
                           [](const auto& claim) { return claim->metadata.creation_timestamp; });
  for (const auto& claim : claims) {
    const auto host = pass.by_node.find(claim->status.node_name);
    if (host == pass.by_node.end()) continue;
    const WallTime settled =
        claim->metadata.creation_timestamp.value_or(WallTime()) + pass.settings.startup_deadline;
    for (const auto& [name, factor] : slicing_of(*claim, *host->second->node)) {
      // A new node may advertise whole devices before it slices them.
      std::int64_t& known = learned[host->second->pool][name];
      if (factor >= known || pass.is_past(settled)) known = factor;
    }
  }
  for (auto& factors : learned | std::views::values)
    std::erase_if(factors, [](const auto& entry) { return entry.second == 1; });
  std::erase_if(learned, [&](const auto& entry) {
    return entry.second.empty() || pass.pool_named(entry.first) == nullptr;
  });
}

void add_sources(Pass& pass) {
  for (const auto& pool : pass.world.pools) {
    auto source = source_of(*pool, pass.world.daemon_sets);
    if (!source) {
      pass.skipped_pools.push_back(
          fmt::format("the pool {} is skipped: {}", pool->metadata.name, source.error().message));
      if (source.error().cause == Cause::malformed)
        pass.tell(kube::ref(*pool), warning("InvalidPool", source.error().message));
      continue;
    }
    const auto& learned = pass.memory.ledger.multipliers;
    if (const auto found = learned.find(kube::label_value_for(pool->metadata.name));
        found != learned.end())
      source->pool.multipliers.insert(found->second.begin(), found->second.end());
    pass.sources.push_back(std::move(*source));
  }
}

// Whether to believe what it was bought to be, rather than what its node shows so far.
bool is_starting(Pass& pass, const Host& host) {
  if (host.claim == nullptr) return false;
  if (!host.has_reached("Initialized")) return true;
  const bool awaited = (host.pods.empty() && !host.annotation(keys::replaces).empty()) ||
                       std::ranges::any_of(listed_pods(*host.claim), [&](std::string_view uid) {
                         const auto pod = pass.unbound.find(uid);
                         return pod != pass.unbound.end() && pod->second->wants_machine();
                       });
  return awaited && !pass.is_past(startup_deadline(pass.settings, host));
}

// Its grace period is long over, as on a node that has died, and it must not keep the machine.
bool is_overdue(Pass& pass, const Pod& pod) {
  return pod.metadata.deletion_timestamp && pass.is_past(*pod.metadata.deletion_timestamp + 1min);
}

void view_as_it_is(Host& host) {
  ExistingNode& view = host.view;
  view.closed = true;
  if (host.node == nullptr) return;
  view.labels = host.node->metadata.labels;
  view.taints = host.node->spec.taints;
  view.allocatable = host.node->status.allocatable;
  view.closed = !is_usable(*host.node) ||
                (host.claim == nullptr && (!view.labels.contains(api::node_label::hostname) ||
                                           view.labels.contains(keys::claim)));
}

void view_as_it_will_be(const Pass& pass, Host& host, const std::set<std::string>& running_sets) {
  const api::NodeClaim& claim = *host.claim;
  ExistingNode& view = host.view;
  view.labels = host.purchase.labels;
  overlay(view.labels, claim.metadata.labels);
  view.labels[api::node_label::hostname] = view.name;
  view.taints = claim.spec.taints;
  view.allocatable = host.purchase.allocatable;
  const auto source = std::ranges::find(pass.sources, pass.pool_named(host.pool), &Source::object);
  overlay(view.allocatable, source == pass.sources.end()
                                ? claim.status.allocatable
                                : multiplied(claim.status.allocatable, source->pool.multipliers));
  view.closed = host.is_unknown();
  if (host.node != nullptr) {
    overlay(view.labels, host.node->metadata.labels);
    for (const auto& [name, amount] : host.node->status.allocatable)
      view.allocatable[name] =
          is_extended(name) ? std::max(view.allocatable[name], amount) : amount;
    view.closed = host.node->spec.unschedulable;
  }
  for (const auto& set : pass.world.daemon_sets) {
    if (!running_sets.contains(set->metadata.uid) && fits_alone(set->shape, view.allocatable) &&
        untolerated(*set->shape, view.taints) == nullptr &&
        label_obstacle(*set->shape, view.labels, view.name).empty())
      view.residents.push_back(set->shape);
  }
}

}  // namespace

WallTime startup_deadline(const Settings& settings, const Host& host) {
  const kube::Condition* launched = kube::find_condition(host.claim->status.conditions, "Launched");
  // A condition's time is cut to whole seconds.
  const WallTime start = launched == nullptr ? WallTime() : launched->last_transition_time + 1s;
  return std::max(start, host.purchase.time.time) + settings.startup_deadline;
}

std::string Host::misfit(const Shape& pod) const {
  std::string obstacle = label_obstacle(*pod, view.labels, view.name);
  if (obstacle.empty()) obstacle = taint_obstacle(*pod, view.taints);
  if (!obstacle.empty()) return obstacle;
  api::ResourceList total = requests_of(view.residents);
  api::add_amounts(total, requests_of({&pod, 1}));
  return room_obstacle(*pod, total, view.allocatable);
}

std::string Host::unreadiness(const PodShape& pod) const {
  if (!has_reached("Launched")) return "has not been launched";
  if (node == nullptr) return "has no node";
  if (!is_usable(*node)) return "is not Ready";
  const kube::Labels& labels = node->metadata.labels;
  for (const std::string& obstacle :
       {taint_obstacle(pod, node->spec.taints),
        room_obstacle(pod, requests_of(view.residents), node->status.allocatable),
        label_obstacle(pod, labels, node->metadata.name)}) {
    if (!obstacle.empty()) return obstacle;
  }
  if (claim != nullptr && kube::value_of(labels, keys::claim) != claim->metadata.name)
    return fmt::format("lacks the label {}", keys::claim);
  return has_reached("Initialized") ? "" : "is not initialized";
}

void survey_hosts(Pass& pass) {
  add_hosts(pass);
  learn_multipliers(pass);
  add_sources(pass);
  std::map<const Host*, std::set<std::string>> running_sets;
  for (const auto& pod : pass.world.pods) {
    if (pod->has_ended()) continue;
    if (pod->spec.node_name.empty() && !pod->metadata.deletion_timestamp)
      pass.unbound[pod->metadata.uid] = pod.get();
    const auto host = pass.by_node.find(pod->spec.node_name);
    if (host == pass.by_node.end()) continue;
    host->second->view.residents.push_back(pod->shape);
    if (!pod->is_daemon() && !is_overdue(pass, *pod))
      host->second->pods.push_back(pod.get());
    else if (pod->is_daemon() && host->second->claim != nullptr)
      running_sets[host->second].insert(kube::controller_of(pod->metadata)->uid);
  }
  for (Host& host : pass.hosts) {
    host.view.name = host.node != nullptr ? host.node->metadata.name : host.claim->metadata.name;
    if (is_starting(pass, host))
      view_as_it_will_be(pass, host, running_sets[&host]);
    else
      view_as_it_is(host);
    const bool late =
        !host.has_reached("Initialized") && pass.is_past(startup_deadline(pass.settings, host));
    if (late || host.leaving || host.is_emptying() ||
        pass.memory.ledger.in_force(host.id, pass.world.now) != nullptr)
      host.view.closed = true;
    if (host.claim != nullptr && !host.pods.empty() && host.has_reached("Initialized")) {
      for (const std::string& key : {offering_key(host.view.labels), host.purchase.probe})
        pass.memory.ledger.add_success(key, host.purchase.time.time);
    }
  }
}

}  // namespace drover::capacity::managed
