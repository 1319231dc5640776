#include <ranges>

#include <fmt/ranges.h>

#include "api/node_labels.h"
#include "capacity/pass.h"

// Puts waiting pods back on the hosts that they were promised, and finds the claims that have
// failed.
namespace drover::capacity::managed {
namespace {

// What the provider says of the first step that the claim has not taken.
std::string providers_word(const api::NodeClaim& claim) {
  for (const char* step : {"Launched", "Registered", "Initialized"}) {
    const kube::Condition* condition = kube::find_condition(claim.status.conditions, step);
    if (condition == nullptr) break;
    if (condition->status == "True") continue;
    if (condition->reason.empty() || condition->reason == "AwaitingReconciliation") break;
    return fmt::format(" ({}: {})", condition->reason, condition->message);
  }
  return "";
}

void record_failure(Pass& pass, const api::NodeClaim& claim, std::string_view what) {
  const std::vector<std::string> offerings = offerings_of(claim);
  const Purchase purchase = purchase_of(claim);
  const std::string why = fmt::format(
      "the claim for {} {}{}",
      offerings.empty() || offerings[0] == purchase.probe ? "any fitting type" : offerings[0], what,
      providers_word(claim));
  pass.memory.ledger.add_shortage(offerings, {why, purchase.model, purchase.time.time},
                                  pass.world.now, backoff_of(pass.settings));
  const kube::Notice notice = warning("Shortage", fmt::format("{}: {}", claim.metadata.name, why));
  if (!claim.metadata.uid.empty()) pass.tell(kube::ref(claim), notice);
  for (const std::string_view uid : listed_pods(claim)) {
    pass.let_down.emplace(uid);
    if (const auto pod = pass.unbound.find(uid); pod != pass.unbound.end())
      pass.tell(kube::ref(*pod->second), notice);
  }
}

// Karpenter deletes a claim that it cannot launch, and leaves no condition that says so.
void find_vanished(Pass& pass) {
  auto known = std::exchange(pass.memory.unregistered, {});
  for (const auto& claim : pass.world.claims) {
    const std::string& uid = claim->metadata.uid;
    if (!is_ours(*claim) || has_reached(*claim, "Registered") || pass.memory.doomed.contains(uid)) {
      known.erase(uid);
    } else if (!claim->metadata.deletion_timestamp) {
      known.erase(uid);
      pass.memory.unregistered[uid] = claim;
    } else if (known.contains(uid)) {
      known[uid] = claim;
    }
  }
  for (const auto& claim : known | std::views::values)
    record_failure(pass, *claim, "vanished before its node registered, as when it is sold out");
}

Sighting sighting_of(const Pass& pass, const Host& host) {
  const api::NodeClaim& claim = *host.claim;
  Sighting seen{claim.metadata.labels, claim.status.capacity, claim.status.allocatable,
                host.purchase.time};
  const api::NodePool* pool = pass.pool_named(host.pool);
  seen.labels.erase_if([&](const auto& label) {
    return label.first.starts_with("drover.dev/") || label.first == api::node_label::hostname ||
           label.first == api::node_label::pool ||
           (pool != nullptr && pool->spec.template_.metadata.labels.contains(label.first));
  });
  if (host.node == nullptr) return seen;
  for (const auto& [name, amount] : host.node->status.allocatable) {
    if (!is_extended(name)) seen.allocatable[name] = amount;
  }
  return seen;
}

std::string misfit_of(const Host& host, const Request& request, const Member& member) {
  if (!host.has_reached("Launched")) return "";
  const api::Flavor* flavor = flavor_on(host, *member.pod, request.flavors);
  return flavor == nullptr ? "has none of the pod's flavors" : host.misfit(member.shape);
}

// Whether a misfit is the machine's fault: the pod still asks for no more than was ordered, and it
// is not other pods that took the room. Otherwise one tenant could bar an offering for all.
bool falls_short(const Host& host, const Request& request, const Member& member) {
  if (host.claim == nullptr || host.view.closed) return false;
  const api::NodeClaimSpec& ordered = host.claim->spec;
  const PodShape& pod = *member.shape;
  const auto was_ordered = [&](const std::vector<api::NodeRequirement>& own) {
    return std::ranges::any_of(request.flavors, [&](const api::Flavor& flavor) {
      std::vector<api::NodeRequirement> wanted = own;
      for (const auto& [key, value] : flavor.node_selector)
        wanted.push_back({.key = key, .values = {value}});
      return could_meet(host.purchase.labels, ordered.requirements, wanted,
                        [](std::string_view) { return false; });
    });
  };
  if (!std::ranges::any_of(alternatives_of(pod), was_ordered) ||
      untolerated(pod, ordered.taints) != nullptr ||
      !fits_alone(member.shape, host.purchase.allocatable))
    return false;
  const ExistingNode& view = host.view;
  return flavor_on(host, *member.pod, request.flavors) == nullptr ||
         !label_obstacle(pod, view.labels, view.name).empty() ||
         untolerated(pod, view.taints) != nullptr || !fits_alone(member.shape, view.allocatable) ||
         !room_obstacle(pod, ordered.resources.requests, view.allocatable).empty();
}

ByName<Host*> hosts_by_promised_pod(Pass& pass) {
  ByName<Host*> promised;
  ByName<Host*> by_id;
  for (Host& host : pass.hosts) {
    if (host.leaving || host.is_emptying()) continue;
    if (!host.view.closed) by_id[host.id] = &host;
    if (host.claim == nullptr) continue;
    for (const std::string_view uid : listed_pods(*host.claim)) promised.emplace(uid, &host);
  }
  for (const auto& [uid, id] : pass.before.promises) {
    if (const auto host = by_id.find(id); host != by_id.end()) promised.emplace(uid, host->second);
  }
  return promised;
}

// Gives, for each host that is at fault for no longer holding a pod, why.
std::map<const Host*, std::string> restore_seats(Pass& pass) {
  const ByName<Host*> promised = hosts_by_promised_pod(pass);
  std::map<const Host*, std::string> misfits;
  for (Request& request : pass.requests) {
    for (Member& member : request.members) {
      const auto found = promised.find(member.pod->metadata.uid);
      if (found == promised.end()) continue;
      Host& host = *found->second;
      std::string misfit = misfit_of(host, request, member);
      if (misfit.empty() && host.view.closed && host.has_reached("Initialized"))
        misfit = "is not usable";
      if (!misfit.empty()) {
        if (falls_short(host, request, member)) misfits.emplace(&host, std::move(misfit));
        continue;
      }
      pass.seat(member, host);
      if (request.anchor == nullptr) request.anchor = &host;
    }
  }
  return misfits;
}

// What is wrong with a claim, or "".
std::string failure_of(Pass& pass, const Host& host, const std::string& misfit) {
  if (!host.has_reached("Launched")) {
    const Duration limit = pass.settings.launch_deadline;
    return pass.is_past(host.purchase.time.time + limit)
               ? fmt::format("was not launched within {}", format_duration(limit))
               : "";
  }
  const bool late = pass.is_past(startup_deadline(pass.settings, host));
  // One that stays for the sake of other pods fails once, while some pod still waits for it.
  if (!host.pods.empty() && (!late || (misfit.empty() && host.expected.empty()))) return "";
  if (!misfit.empty() && host.expected.empty()) return "gave a machine that " + misfit;
  if (host.has_reached("Initialized") || !late) return "";
  // A replacement has no pods yet.
  PodShape any_pod{.requests = host.claim->spec.resources.requests};
  for (const api::Taint& taint : host.claim->spec.taints)
    any_pod.tolerations.push_back({.key = taint.key, .operator_ = "Exists"});
  const Shape pod = pass.tolerant(host.expected.empty() ? any_pod : *host.expected[0]->shape);
  return fmt::format("gave a machine that, after {}, {}",
                     format_duration(pass.settings.startup_deadline), host.unreadiness(*pod));
}

}  // namespace

void drop(Pass& pass, Request& request) {
  request.dropped = true;
  pass.wake_by(pass.world.now);
  for (Member& member : request.members) {
    Host* host = std::exchange(member.host, nullptr);
    if (host == nullptr) continue;
    std::erase(host->expected, member.pod);
    if (host->claim != nullptr && !host->leaving && host->is_idle() &&
        host->purchase.time.time >= member.pod->metadata.creation_timestamp &&
        std::ranges::contains(listed_pods(*host->claim), member.pod->metadata.uid))
      pass.doom(*host, "unneeded");
  }
}

void keep_promises(Pass& pass) {
  find_vanished(pass);
  for (const auto& [claim, why] : std::exchange(pass.memory.refused, {}))
    record_failure(pass, claim, "was refused: " + why);
  std::map<const Host*, std::string> misfits = restore_seats(pass);
  for (Host& host : pass.hosts) {
    if (host.claim == nullptr || host.leaving) continue;
    const std::string& misfit = misfits[&host];
    if (host.has_reached("Launched") && (!pass.world.catalog || !misfit.empty()))
      pass.memory.ledger.add_sighting(sighting_of(pass, host));
    const std::string failure = failure_of(pass, host, misfit);
    if (failure.empty()) continue;
    record_failure(pass, *host.claim, failure);
    for (const Pod* pod : host.expected) pass.let_down.insert(pod->metadata.uid);
    if (host.pods.empty()) pass.doom(host, "shortage");
  }
  for (Request& request : pass.requests) {
    if (std::ranges::any_of(request.members, [&](const Member& each) {
          return pass.let_down.contains(each.pod->metadata.uid);
        }))
      drop(pass, request);
  }
}

// A claim lists its waiting pods, so that their places outlive this process.
void write_claims(Pass& pass) {
  std::vector<Write> creations;
  for (const Host& host : pass.hosts) {
    if (host.claim == nullptr || host.leaving) continue;
    std::vector<std::string_view> uids = listed_pods(*host.claim);
    const auto is_expected = [&](std::string_view uid) {
      return std::ranges::contains(
          host.expected, uid, [](const Pod* pod) -> std::string_view { return pod->metadata.uid; });
    };
    bool changed = std::erase_if(uids, [&](std::string_view uid) {
                     return pass.unbound.contains(uid) && !is_expected(uid);
                   }) > 0;
    for (const Pod* pod : host.expected) {
      if (pod->is_released() || std::ranges::contains(uids, pod->metadata.uid)) continue;
      uids.emplace_back(pod->metadata.uid);
      changed = true;
    }
    if (changed) {
      std::erase_if(uids, [&](std::string_view uid) {
        return !is_expected(uid) &&
               !std::ranges::contains(host.pods, uid, [](const Pod* pod) -> std::string_view {
                 return pod->metadata.uid;
               });
      });
    }
    const kube::Labels list{{std::string(keys::pods), fmt::to_string(fmt::join(uids, ","))}};
    if (!host.claim->metadata.uid.empty()) {
      if (changed) pass.annotate(kube::ref(*host.claim), host.claim->metadata, list);
      continue;
    }
    api::NodeClaim claim = *host.claim;
    claim.metadata.annotations.add(list);
    creations.push_back(
        {Write::Verb::create, kube::ref(claim), kube::encode(claim), host.pool, host.news});
  }
  pass.out.writes.insert_range(pass.out.writes.begin(), creations | std::views::as_rvalue);
}

}  // namespace drover::capacity::managed
