#include "discovery/cluster_members.h"

#include <algorithm>

#include "api/dual_pods.h"
#include "discovery/replica_drains.h"

namespace drover::discovery {
namespace {

// A pod may narrow its pool's ports, as data-parallel ranks come and go.
bool port_is_active(const api::Pod& pod, std::int32_t port) {
  for (const std::string_view key :
       {"llm-d.ai/active-ports", "inference.networking.k8s.io/active-ports"}) {
    const auto listed = pod.metadata.annotations.find(key);
    if (listed == pod.metadata.annotations.end()) continue;
    return std::ranges::contains(split(listed->second, ','), port, parse_number<std::int32_t>);
  }
  return true;
}

bool may_yet_serve(const api::Pod& pod) {
  return !pod.metadata.deletion_timestamp && pod.status.phase != "Succeeded" &&
         pod.status.phase != "Failed";
}

routing::EndpointFacts facts_of_port(const kube::ObjectMeta& pod, std::uint32_t rank) {
  routing::EndpointFacts facts{.id = fmt::format("{}/{}-rank-{}", pod.ns, pod.name, rank),
                               .rank = rank,
                               .labels = pod.labels,
                               .may_sleep = pod.labels.contains(may_sleep_label)};
  for (Drain& drain : drains_of(pod)) {
    facts.drained |= drain.models.empty();
    std::ranges::move(drain.models, std::back_inserter(facts.drained_models));
  }
  return facts;
}

void add_members(const PoolShape& shape, const api::Pod& pod, Pool& to) {
  const kube::Labels& notes = pod.metadata.annotations;
  const auto own_port = parse_number<std::int32_t>(kube::value_of(notes, api::dual::port));
  const std::vector<std::int32_t> ports = own_port ? std::vector{*own_port} : shape.ports;
  // With each binding, a provider's caches are empty, and it may serve another model.
  const std::string_view binding = kube::value_of(notes, api::dual::binding);
  for (std::uint32_t rank = 0; rank < ports.size(); ++rank) {
    const std::int32_t port = ports[rank];
    if (port < 1 || port > 65535 || !port_is_active(pod, port)) continue;
    const net::HostPort address{pod.status.pod_ip, static_cast<std::uint16_t>(port)};
    if (!net::SocketAddress::from_numeric(address)) continue;
    to.members.push_back({.id = fmt::format("{} {} {}", pod.metadata.uid, address.text(), binding),
                          .name = kube::key_of(pod).text(),
                          .origin = {.address = address},
                          .facts = facts_of_port(pod.metadata, rank),
                          .early = !api::is_serving(pod)});
  }
}

}  // namespace

Pool describe_pool(const Resolution::Served& pool, const std::vector<const api::Pod*>& pods) {
  const PoolShape& shape = pool.shape;
  Pool described{.ns = shape.ref.key.ns,
                 .name = shape.ref.key.name,
                 .created = shape.created,
                 .traits = {.rules = pool.rules,
                            .picker_service = shape.picker ? shape.picker->name : "",
                            .h2c = shape.h2c,
                            .target_pod_header = shape.target_pod_header,
                            .standby = shape.standby}};
  std::vector<const api::Pod*> awaited;
  for (const api::Pod* pod : pods) {
    if (!shape.selects(pod->metadata)) continue;
    const auto sleeping = kube::value_of(pod->metadata.labels, api::dual::sleeping);
    if (sleeping == "true") continue;
    if (api::is_serving(*pod)) {
      add_members(shape, *pod, described);
    } else if (may_yet_serve(*pod)) {
      described.pods_starting = true;
      if (shape.standby || sleeping == "false") awaited.push_back(pod);
    }
  }
  if (!described.members.empty()) return described;
  for (const api::Pod* pod : awaited) add_members(shape, *pod, described);
  return described;
}

}  // namespace drover::discovery
