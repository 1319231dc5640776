#include "discovery/cluster_pools.h"

#include <algorithm>

#include "base/log.h"

namespace drover::discovery {
namespace {

// A pod may narrow its pool's ports, as data-parallel ranks come and go.
bool uses_port(const api::Pod& pod, std::int32_t port) {
  for (const std::string_view key :
       {"llm-d.ai/active-ports", "inference.networking.k8s.io/active-ports"}) {
    const auto listed = pod.metadata.annotations.find(key);
    if (listed == pod.metadata.annotations.end()) continue;
    return std::ranges::contains(split(listed->second, ','), port, parse_number<std::int32_t>);
  }
  return true;
}

bool may_become_ready(const api::Pod& pod) {
  return !pod.metadata.deletion_timestamp && pod.status.phase != "Succeeded" &&
         pod.status.phase != "Failed";
}

}  // namespace

Result<Pool> describe_pool(const api::InferencePool& pool,
                           const std::vector<std::shared_ptr<const api::Pod>>& pods) {
  if (pool.spec.app_protocol != "http") {
    return fail("its appProtocol is {}, and the gateway speaks HTTP/1.1 to engines",
                pool.spec.app_protocol);
  }
  Pool described{.ns = pool.metadata.ns,
                 .name = pool.metadata.name,
                 .created = pool.metadata.creation_timestamp.value_or(WallTime())};
  for (const auto& pod : pods) {
    if (!api::selects(pool, pod->metadata)) continue;
    if (!api::is_serving(*pod)) {
      described.pods_starting |= may_become_ready(*pod);
      continue;
    }
    for (const api::PoolPort& port : pool.spec.target_ports) {
      const net::HostPort address{pod->status.pod_ip, static_cast<std::uint16_t>(port.number)};
      if (!uses_port(*pod, port.number) || !net::SocketAddress::from_numeric(address)) continue;
      described.members.push_back({.id = fmt::format("{} {}", pod->metadata.uid, address.text()),
                                   .name = kube::key_of(*pod).text(),
                                   .origin = {.address = address}});
    }
  }
  return described;
}

ClusterPools::ClusterPools(kube::Store<api::InferencePool>& pools, kube::Store<api::Pod>& pods,
                           Directory& directory)
    : pools_(&pools),
      pods_(&pods),
      directory_(&directory),
      pool_changes_(pools.on_change([this](const auto& before, const auto& after) {
        mark(kube::key_of(after ? *after : *before));
      })),
      pod_changes_(pods.on_change([this](const auto& before, const auto& after) {
        if (before) mark_pools_of(*before);
        if (after) mark_pools_of(*after);
      })) {}

void ClusterPools::mark(const kube::Key& pool) {
  changed_.insert(pool);
  if (flusher_.empty()) flusher_.spawn(flush_soon());
}

void ClusterPools::mark_pools_of(const api::Pod& pod) {
  for (const auto& pool : pools_->list(pod.metadata.ns)) {
    if (api::selects(*pool, pod.metadata)) mark(kube::key_of(*pool));
  }
}

Task<> ClusterPools::flush_soon() {
  flush();
  co_return;
}

void ClusterPools::flush() {
  std::string listed_ns;
  std::vector<std::shared_ptr<const api::Pod>> pods;
  for (const kube::Key& key : std::exchange(changed_, {})) {
    const auto pool = pools_->get(key);
    if (!pool) {
      directory_->remove_pool(key.ns, key.name);
      continue;
    }
    if (std::exchange(listed_ns, key.ns) != key.ns) pods = pods_->list(key.ns);
    const Result<Pool> described = describe_pool(*pool, pods);
    if (!described)
      log::warn("not serving a pool", {{"pool", key.text()}, {"error", described.error().message}});
    // It still exists, and so keeps its names.
    directory_->set_pool(described.value_or(Pool{.ns = key.ns, .name = key.name}));
  }
}

}  // namespace drover::discovery
