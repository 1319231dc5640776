#include "overview/index.h"

#include <algorithm>
#include <array>
#include <set>

#include "api/dual_pods.h"
#include "base/text.h"
#include "capacity/kinds.h"
#include "workload/marks.h"

namespace drover::overview {
namespace {

constexpr std::string_view any_label = "*";

// The API servers renew theirs every 10 s.
constexpr Duration control_plane_heartbeat = 15s;
constexpr Duration unknown_skew = 1min;

WallTime renewal_of(const kube::Lease& lease) {
  return lease.spec.renew_time ? lease.spec.renew_time->time : WallTime();
}

// Our own clock may be wrong, so the control plane's Leases bound it where they can be read.
WallTime cluster_time(const Objects& objects) {
  WallTime newest;
  for (const kube::Lease& lease : objects.leases) {
    if (lease.metadata.ns == "kube-system" && lease.metadata.name.starts_with("apiserver-"))
      newest = std::max(newest, renewal_of(lease));
  }
  if (newest == WallTime()) return objects.now - unknown_skew;
  return std::clamp<WallTime>(objects.now, newest, newest + control_plane_heartbeat);
}

}  // namespace

std::string served_name_of(const api::Playground& playground) {
  const auto given = kube::value_of(playground.metadata.annotations, workload::marks::served_name);
  return std::string(trim(given).empty() ? playground.spec.claims().named("main") : trim(given));
}

std::string_view owner_of(const kube::ObjectMeta& child, const kube::Resource& kind) {
  const kube::OwnerReference* owner = kube::controller_of(child);
  const bool is_of_kind =
      owner != nullptr && owner->kind == kind.kind && owner->api_version == kind.api_version();
  return is_of_kind ? std::string_view(owner->name) : "";
}

Index::Index(const Objects& all)
    : objects(&all),
      knows_pods(all.knows(Pod::resource)),
      knows_nodes(all.knows(api::Node::resource)),
      knows_leases(all.knows(kube::Lease::resource)),
      lease_clock_(cluster_time(all)) {
  playgrounds.add_by_name(all.playgrounds);
  services.add_by_name(all.services);
  pools.add_by_name(all.pools);
  adapters.add_by_name(all.adapters);
  jobs.add_by_name(all.jobs);
  models.add_by_name(all.models);
  nodes.add_by_name(all.nodes);
  for (const api::Playground& each : all.playgrounds)
    playgrounds_serving.add(each.metadata.ns, served_name_of(each), each);
  for (const api::ModelAdapter& each : all.adapters) {
    for (const std::string& pod : each.status.instances)
      adapters_on.add(each.metadata.ns, pod, each);
  }
  for (const Deployment& each : all.deployments) {
    deployments_of_service.add(each.metadata.ns,
                               owner_of(each.metadata, api::InferenceService::resource), each);
  }
  for (const api::NodeClaim& each : all.claims) {
    claims_of_node.add("", each.status.node_name, each);
    for (const auto uid :
         split(kube::value_of(each.metadata.annotations, capacity::managed::keys::pods), ','))
      claims_for.add("", uid, each);
  }
  for (const Warning& each : all.warnings) warnings.add("", each.about, each);
  add_pods();
  add_leases();
}

void Index::add_pods() {
  std::set<std::string> selected;  // One key of each selector.
  for (const api::InferencePool& pool : objects->pools) {
    if (const kube::Labels& wanted = pool.spec.selector.match_labels; !wanted.empty())
      selected.insert(wanted.begin()->first);
  }
  for (const api::ModelAdapter& adapter : objects->adapters) {
    if (const auto& wanted = adapter.spec.pod_selector; wanted && !wanted->match_labels.empty())
      selected.insert(wanted->match_labels.begin()->first);
  }
  pods.add_by_name(objects->pods);
  for (const Pod& pod : objects->pods) {
    const std::string& ns = pod.metadata.ns;
    pods_of_service.add(ns, pod.label(workload::marks::service), pod);
    pods_labelled.add(ns, any_label, pod);
    pods_on.add("", pod.spec.node_name, pod);
    if (const auto binding = api::dual::requester_in(pod.metadata.annotations))
      providers.add(ns, binding->uid, pod);
    for (const auto& [key, value] : pod.metadata.labels) {
      if (selected.contains(key)) pods_labelled.add(ns, fmt::format("{}={}", key, value), pod);
    }
  }
}

void Index::add_leases() {
  for (const kube::Lease& lease : objects->leases) {
    const kube::ObjectMeta& metadata = lease.metadata;
    if (metadata.labels.contains(discovery::replica_key) && is_live(lease)) {
      routers.push_back({&lease, discovery::parse_report(kube::value_of(metadata.annotations,
                                                                        discovery::replica_key))});
    }
    const auto named = cut(metadata.name, "-");
    if (named && named->first == "drover" && std::ranges::contains(components, named->second))
      leaders.add("", named->second, lease);
  }
}

bool Index::is_live(const kube::Lease& lease) const {
  const std::chrono::seconds duration(lease.spec.lease_duration_seconds.value_or(15));
  return !lease.spec.holder_identity.empty() && lease_clock_ <= renewal_of(lease) + duration;
}

bool Index::lacks_controller(std::string_view component) const {
  return knows_leases && std::ranges::none_of(leaders.all("", component),
                                              [&](const auto* lease) { return is_live(*lease); });
}

bool Index::lacks_router(std::string_view ns) const {
  return knows_leases && std::ranges::none_of(routers, [&](const LiveRouter& router) {
           return router.report.ns.empty() || router.report.ns == ns;
         });
}

const Pod* Index::provider_of(const Pod& requester) const {
  return providers.one(requester.metadata.ns, requester.metadata.uid);
}

Pods Index::candidates_for(std::string_view ns, const kube::Labels& wanted) const {
  if (wanted.empty()) return pods_labelled.all(ns, any_label);
  return pods_labelled.all(ns, fmt::format("{}={}", wanted.begin()->first, wanted.begin()->second));
}

Pods Index::selected_by(const api::InferencePool& pool) const {
  Pods found = candidates_for(pool.metadata.ns, pool.spec.selector.match_labels);
  std::erase_if(found, [&](const Pod* pod) { return !api::selects(pool, pod->metadata); });
  return found;
}

const Warning* Index::warning_on(const kube::ObjectMeta& object,
                                 std::span<const std::string_view> reasons) const {
  const Warning* newest = nullptr;
  for (const Warning* each : warnings.all("", object.uid)) {
    if (std::ranges::contains(reasons, each->reason) &&
        (newest == nullptr || each->time >= newest->time))
      newest = each;
  }
  return newest;
}

Duration Index::age_of(const kube::ObjectMeta& object) const {
  return std::max<Duration>(objects->now - object.creation_timestamp.value_or(objects->now), 0s);
}

}  // namespace drover::overview
