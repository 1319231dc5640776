#include <ranges>

#include "api/node_labels.h"
#include "base/text.h"
#include "capacity/pass.h"

// Which pods wait for us, and what becomes of those that no longer do.
namespace drover::capacity::managed {
namespace {

// The caches of two kinds can be this far apart without anything being wrong.
constexpr Duration cache_skew = 1s;
constexpr Duration group_patience = 10s;

Host* host_for_released(const Pass& pass, const Pod& pod) {
  const auto found = pass.by_node.find(pod.spec.node_name.empty() ? pod.annotation(keys::node)
                                                                  : pod.spec.node_name);
  return found == pass.by_node.end() ? nullptr : found->second;
}

// Anyone can write the annotation, but only this keeps the pod from running elsewhere.
bool is_pinned_to(const Pod& pod, const Host* host) {
  return std::ranges::any_of(
      std::array{keys::claim, api::node_label::hostname}, [&](std::string_view key) {
        const std::string_view wanted = kube::value_of(pod.shape->node_selector, key);
        return !wanted.empty() &&
               (host == nullptr || wanted == kube::value_of(host->node->metadata.labels, key));
      });
}

// The scheduler refuses what we thought would fit, as for a volume. The node may be at fault, so
// it is avoided once; after that only the pod's owner is.
void doubt_owner(Pass& pass, const Pod& pod, Host& host, const std::string& verdict) {
  if (!pass.memory.ledger.shortages.contains(owner_key(pod))) {
    pass.avoid(host.id, verdict);
    host.view.closed = true;
  }
  pass.avoid(owner_key(pod), fmt::format("the scheduler refused {}: {}", pod.name(), verdict));
}

// A released pod is pinned to one node for life, so only a new pod can go elsewhere.
void watch_released(Pass& pass, const Pod& pod) {
  Host* host = host_for_released(pass, pod);
  if (!is_pinned_to(pod, host)) return;
  const bool gone = host == nullptr || host->leaving;
  const bool fits = !gone && host->misfit(pod.shape).empty();
  const WallTime since = pass.unchanged_since(pod.metadata.uid, gone ? 1 : 0);
  const bool overdue = pass.is_past(since + (gone ? cache_skew : pass.settings.binding_deadline));
  if (fits && !overdue) {
    host->view.residents.push_back(pod.shape);
    host->expected.push_back(&pod);
  }
  const kube::Condition* verdict = pod.unschedulable();
  if (!overdue || (!gone && verdict == nullptr)) return;

  const std::string why = fmt::format("its node {} {}", pod.annotation(keys::node),
                                      gone ? "is gone" : "does not take it");
  if (kube::controller_of(pod.metadata) == nullptr) {
    pass.tell(
        kube::ref(pod),
        warning("Stranded", why + ", and it has no controller: delete it and create it again"));
    return;
  }
  if (fits) doubt_owner(pass, pod, *host, verdict->message);
  pass.out.writes.push_back(
      {.verb = Write::Verb::remove,
       .target = kube::ref(pod),
       .reports = {{kube::ref(pod),
                    warning("Stranded", why + "; deleted, for its controller to replace")}}});
}

// It errs towards yes: the price of a wrong no is two machines.
const api::NodePool* stock_pool_for(const Pass& pass, const PodShape& pod) {
  const auto provider_sets = [&](std::string_view key) {
    const auto offers = [&](const InstanceType& type) {
      return !type.offerings.empty() && type.offerings[0].labels.contains(key);
    };
    return is_provider_key(key) ||
           (pass.world.catalog && std::ranges::any_of(*pass.world.catalog, offers));
  };
  for (const auto& pool : pass.world.pools) {
    const api::MachineTemplate& machine = pool->spec.template_;
    if (machine.spec.node_class_ref.is_simulated() || pool->spec.replicas ||
        untolerated(pod, machine.spec.taints) != nullptr)
      continue;
    kube::Labels labels = machine.metadata.labels;
    labels[api::node_label::pool] = pool->metadata.name;
    if (std::ranges::any_of(alternatives_of(pod), [&](const auto& wanted) {
          return could_meet(labels, machine.spec.requirements, wanted, provider_sets);
        }))
      return pool.get();
  }
  return nullptr;
}

bool is_whole(Pass& pass, std::span<const Pod* const> group) {
  const auto size = parse_number<std::size_t>(group[0]->annotation(marks::group_size)).value_or(1);
  const auto present = static_cast<std::size_t>(std::ranges::count_if(group, [](const Pod* pod) {
    return pod->wants_machine() || pod->is_released() || !pod->spec.node_name.empty();
  }));
  if (group_of(*group[0]).empty() || present >= size) return true;
  for (const Pod* pod : group) {
    if (pod->wants_machine() &&
        pass.is_past(pod->metadata.creation_timestamp.value_or(WallTime()) + group_patience)) {
      pass.tell(
          kube::ref(*pod),
          warning("WaitingForGroup",
                  fmt::format("only {} of its group's {} pods can be planned for", present, size)));
    }
  }
  return false;
}

// A group's new leader can appear while the workers of the last one are still there.
void forget_old_workers(std::vector<const Pod*>& group) {
  const auto leader =
      std::ranges::find(group, "0", [](const Pod* pod) { return pod->label(marks::worker_index); });
  if (leader == group.end()) return;
  std::erase_if(group, [born = (*leader)->metadata.creation_timestamp](const Pod* pod) {
    return !pod->wants_machine() && pod->metadata.creation_timestamp < born;
  });
}

bool is_set_aside(Pass& pass, const Pod& pod) {
  const Rejections* rejections = pass.unwritable(pod.metadata.uid);
  if (rejections != nullptr)
    pass.tell(kube::ref(pod), warning("Unwritable", "it cannot be changed: " + rejections->why));
  return rejections != nullptr ||
         pass.memory.ledger.in_force(pod_key(pod), pass.world.now) != nullptr;
}

void add_request(Pass& pass, std::span<const Pod* const> group) {
  Request request;
  for (const Pod* pod : group) {
    if (pod->wants_machine())
      request.members.push_back({pod, pass.tolerant(*pod->shape)});
    else if (const Host* host = host_for_released(pass, *pod))
      request.anchor = host;
  }
  if (request.members.empty() || !is_whole(pass, group) ||
      std::ranges::any_of(request.members,
                          [&](const Member& each) { return is_set_aside(pass, *each.pod); }))
    return;
  // The one that has the model's label speaks for all.
  std::ranges::stable_partition(
      request.members, [](const Member& each) { return !each.pod->label(marks::model).empty(); });
  auto flavors = pass.flavors_of(*request.members[0].pod);
  bool ours_to_plan = flavors.has_value();
  for (const Member& member : request.members) {
    const Pod& pod = *member.pod;
    if (!flavors) {
      ++pass.out.tally.ignored;
      pass.tell(kube::ref(pod), warning(flavors.error().reason, flavors.error().message));
    } else if (const api::NodePool* pool =
                   pod.is_gated() ? nullptr : stock_pool_for(pass, *pod.shape)) {
      ours_to_plan = false;
      pass.tell(
          kube::ref(pod),
          warning("NotGated",
                  fmt::format("Karpenter may buy for it from the pool {}, so Drover does not; "
                              "create it with the scheduling gate {}",
                              pool->metadata.name, marks::gate)));
    }
  }
  if (!ours_to_plan) return;
  request.flavors = std::move(*flavors);
  pass.requests.push_back(std::move(request));
}

}  // namespace

std::string group_of(const Pod& pod) {
  const std::string_view set = pod.label(marks::set_name);
  return set.empty() ? ""
                     : fmt::format("{}/{}/{}", pod.metadata.ns, set, pod.label(marks::group_index));
}

std::string owner_key(const Pod& pod) {
  const kube::OwnerReference* owner = kube::controller_of(pod.metadata);
  return fmt::format("owner/{}/{}", pod.metadata.ns,
                     owner == nullptr ? pod.metadata.uid : owner->uid);
}

bool has_flavor(const kube::Labels& labels, const api::Flavor& flavor) {
  const std::vector<std::string> types = workload::instance_types_of(flavor);
  return kube::has_labels(labels, flavor.node_selector) &&
         (types.empty() ||
          std::ranges::contains(types, kube::value_of(labels, api::node_label::instance_type)));
}

const api::Flavor* flavor_on(const Host& host, const Pod& pod, const workload::Flavors& flavors) {
  const kube::Labels& labels = host.view.labels;
  auto found = std::ranges::find(flavors, pod.annotation(keys::flavor), &api::Flavor::name);
  if (found != flavors.end() &&
      (host.is_unknown() || kube::has_labels(labels, found->node_selector)))
    return &*found;
  found = std::ranges::find_if(flavors,
                               [&](const api::Flavor& each) { return has_flavor(labels, each); });
  return found == flavors.end() ? workload::flavor_of_node(flavors, labels) : &*found;
}

void gather_requests(Pass& pass) {
  ByName<std::vector<const Pod*>> groups;
  for (const auto& each : pass.world.pods) {
    const Pod* pod = each.get();
    if (pod->has_ended() || pod->metadata.deletion_timestamp) continue;
    if (pod->spec.node_name.empty() && pod->is_released()) watch_released(pass, *pod);
    if (const std::string group = group_of(*pod); !group.empty())
      groups[group].push_back(pod);
    else if (pod->wants_machine())
      add_request(pass, {&pod, 1});
  }
  for (auto& group : groups | std::views::values) {
    forget_old_workers(group);
    add_request(pass, group);
  }
  std::ranges::stable_sort(pass.requests, {}, [](const Request& request) {
    const Member& first = request.members[0];
    return std::pair(-std::int64_t{first.shape->priority}, first.pod->metadata.creation_timestamp);
  });
}

}  // namespace drover::capacity::managed
