#include "pools/slice_plan.h"

#include <map>

#include "discovery/replica_address.h"
#include "pools/service_plan.h"

namespace drover::pools {
namespace {

constexpr std::size_t most_slice_endpoints = 1000;  // Kubernetes' limit.

api::EndpointSlice empty_slice(const api::Service& service, bool ipv6, std::uint16_t port) {
  const kube::ObjectMeta& owner = service.metadata;
  api::EndpointSlice slice{
      .metadata = {.name = fmt::format("{}-drover-v{}-{}", owner.name, ipv6 ? 6 : 4, port),
                   .ns = owner.ns,
                   .labels = {{"kubernetes.io/service-name", owner.name},
                              {"endpointslice.kubernetes.io/managed-by", "pools.drover.dev"},
                              {std::string(routers_label),
                               std::string(kube::value_of(owner.labels, routers_label))}},
                   .owner_references = {{"v1", "Service", owner.name, owner.uid, true}}},
      .address_type = ipv6 ? "IPv6" : "IPv4",
      .ports = service.spec.ports};
  for (api::ServicePort& each : slice.ports) each.port = port;
  return slice;
}

}  // namespace

std::vector<api::EndpointSlice> slices_for(const api::Service& service,
                                           const std::set<net::HostPort>& pickers) {
  std::map<std::pair<bool, std::uint16_t>, std::vector<api::SliceEndpoint>> groups;
  for (const net::HostPort& picker : pickers) {
    if (!discovery::is_routable(picker) || picker.port == 0) continue;
    auto& group = groups[{picker.host.contains(':'), picker.port}];
    if (group.size() < most_slice_endpoints) group.push_back({.addresses = {picker.host}});
  }
  std::vector<api::EndpointSlice> slices;
  slices.reserve(groups.size());
  for (auto& [kind, endpoints] : groups)
    slices.emplace_back(empty_slice(service, kind.first, kind.second)).endpoints =
        std::move(endpoints);
  return slices;
}

std::vector<Write> plan_slices(const std::vector<api::EndpointSlice>& wanted,
                               const std::vector<std::shared_ptr<const api::EndpointSlice>>& seen) {
  std::map<std::string, const api::EndpointSlice*> unclaimed;
  for (const auto& slice : seen) unclaimed[slice->metadata.name] = slice.get();
  std::vector<Write> writes;
  for (const api::EndpointSlice& slice : wanted) {
    const auto found = unclaimed.extract(slice.metadata.name);
    const api::EndpointSlice* stored = found ? found.mapped() : nullptr;
    if (stored == nullptr) {
      writes.push_back({Write::Verb::create, kube::ref(slice), kube::encode(slice)});
    } else if (stored->endpoints != slice.endpoints || stored->ports != slice.ports ||
               stored->metadata.owner_references != slice.metadata.owner_references) {
      writes.push_back({Write::Verb::patch, kube::ref(*stored), kube::encode(slice)});
    }
  }
  writes.reserve(writes.size() + unclaimed.size());
  for (const auto& [name, slice] : unclaimed)
    writes.push_back({Write::Verb::remove, kube::ref(*slice)});
  return writes;
}

}  // namespace drover::pools
