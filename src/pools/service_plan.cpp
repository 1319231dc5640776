#include "pools/service_plan.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "discovery/replica_address.h"
#include "pools/slice_plan.h"

namespace drover::pools {
namespace {

using discovery::PoolShape;
using Claimants = std::vector<const PoolShape*>;

bool is_service_name(std::string_view name) {
  return !name.empty() && name.size() <= 63 && is_lower(name.front()) && name.back() != '-' &&
         std::ranges::all_of(name, [&](char c) { return is_lower(c) || is_digit(c) || c == '-'; });
}

// Why no Service can stand for the reference, if none can.
std::optional<std::string> fault_in(const api::EndpointPickerRef& picker) {
  if (!picker.group.empty() || picker.kind != "Service")
    return fmt::format("the picker is a {} of group {:?}, not a Service", picker.kind,
                       picker.group);
  if (!is_service_name(picker.name)) return fmt::format("{:?} cannot name a Service", picker.name);
  if (!picker.port || picker.port->number < 1 || picker.port->number > 65535)
    return "the picker's port must be between 1 and 65535";
  return std::nullopt;
}

kube::OwnerReference as_owner(const kube::Ref& pool) {
  return {pool.resource.api_version(), std::string(pool.resource.kind), pool.key.name, pool.uid};
}

std::vector<api::ServicePort> ports_named_by(const Claimants& pools) {
  std::set<std::int32_t> numbers;
  for (const PoolShape* pool : pools) numbers.insert(pool->picker->port->number);
  std::vector<api::ServicePort> ports;
  ports.reserve(numbers.size());
  for (const std::int32_t number : numbers)
    ports.push_back({fmt::format("grpc-{}", number), number, "http2"});
  return ports;
}

class ServicePlanner {
 public:
  explicit ServicePlanner(const ServicesSeen& seen) : seen_(&seen) {}

  ServicePlan plan() && {
    gather_claims();
    std::vector<api::EndpointSlice> slices;
    for (const auto& service : seen_->services) {
      const auto claim = claims_.extract(service->metadata.name);
      const Claimants pools = claim ? claim.mapped() : Claimants();
      if (tend(*service, pools))
        std::ranges::move(slices_for(*service, seen_->pickers), std::back_inserter(slices));
    }
    for (const auto& [name, pools] : claims_) create(name, pools);
    std::ranges::move(plan_slices(slices, seen_->slices), std::back_inserter(plan_.writes));
    return std::move(plan_);
  }

 private:
  void complain(const kube::Ref& pool, std::string reason, std::string note) {
    plan_.complaints.push_back(
        {pool, {kube::Notice::Type::warning, std::move(reason), "Serve", std::move(note)}});
  }

  void gather_claims() {
    const discovery::Resolution& resolution = *seen_->resolution;
    for (const PoolShape& pool : resolution.shadowed) {
      const kube::Ref& served = resolution.pools.at(pool.ref.key.name).shape.ref;
      complain(pool.ref, "NameInUse",
               fmt::format("{} takes its place", discovery::title_of(served)));
    }
    for (const auto& [name, served] : resolution.pools) {
      const PoolShape& pool = served.shape;
      pools_by_uid_[pool.ref.uid] = &pool;
      if (!pool.picker || pool.being_deleted) continue;
      if (const auto fault = fault_in(*pool.picker)) {
        complain(pool.ref, "InvalidExtensionRef", *fault);
      } else {
        claims_[pool.picker->name].push_back(&pool);
      }
    }
  }

  void create(const std::string& name, const Claimants& pools) {
    api::Service service{.metadata = {.name = name,
                                      .ns = pools.front()->ref.key.ns,
                                      .labels = {{std::string(routers_label), seen_->routers_ns}}},
                         .spec = {.ports = ports_named_by(pools)}};
    Write write{.verb = Write::Verb::create, .target = kube::ref(service)};
    for (const PoolShape* pool : pools) {
      service.metadata.owner_references.push_back(as_owner(pool->ref));
      write.relies_on.push_back(pool->ref);
    }
    write.body = kube::encode(service);
    plan_.writes.push_back(std::move(write));
  }

  // Says whether the Service is ours, and stays.
  bool tend(const api::Service& service, const Claimants& pools) {
    const bool is_alias = service.spec.type == "ExternalName";
    if (is_alias) {
      for (const PoolShape* pool : pools) {
        complain(pool->ref, "InvalidExtensionRef",
                 fmt::format("the Service {} is of type ExternalName", service.metadata.name));
      }
    }
    if (kube::value_of(service.metadata.labels, routers_label) != seen_->routers_ns) return false;
    if (service.metadata.deletion_timestamp) return false;
    if (is_alias || !service.spec.selector.empty()) {
      hand_over(service);
      return false;
    }
    if (!seen_->pickers.empty() && std::ranges::none_of(seen_->pickers, discovery::is_routable)) {
      for (const PoolShape* pool : pools) {
        complain(pool->ref, "NoPickerAddress",
                 "the pickers listen on loopback, which Kubernetes refuses behind a Service");
      }
    }
    return update(service, pools);
  }

  // Someone has applied a Service of their own over ours, as when a manifest lists its pool first.
  void hand_over(const api::Service& service) {
    std::vector<kube::OwnerReference> owners = service.metadata.owner_references;
    std::erase_if(owners, [](const auto& owner) { return owner.kind == "InferencePool"; });
    Write write{.target = kube::ref(service)};
    write.body.set_at_pointer("/metadata/ownerReferences", kube::encode(owners));
    write.body.at("metadata").as_object()["labels"].emplace_object()[routers_label] = nullptr;
    plan_.writes.push_back(std::move(write));
  }

  // An owner that we do not see is left to Kubernetes' garbage collector: it may only be new.
  bool update(const api::Service& service, const Claimants& pools) {
    Write write{.target = kube::ref(service)};
    std::vector<kube::OwnerReference> owners;
    bool sees_every_owner = true;
    for (const kube::OwnerReference& owner : service.metadata.owner_references) {
      const auto known = pools_by_uid_.find(owner.uid);
      const bool is_known = known != pools_by_uid_.end();
      sees_every_owner &= is_known || owner.kind != "InferencePool";
      if (is_known) write.relies_on.push_back(known->second->ref);
      if (!is_known || std::ranges::contains(pools, known->second)) owners.push_back(owner);
    }
    for (const PoolShape* pool : pools) {
      if (std::ranges::contains(owners, pool->ref.uid, &kube::OwnerReference::uid)) continue;
      owners.push_back(as_owner(pool->ref));
      write.relies_on.push_back(pool->ref);
    }

    const auto ports =
        sees_every_owner && !pools.empty() ? ports_named_by(pools) : service.spec.ports;
    if (owners == service.metadata.owner_references && ports == service.spec.ports) return true;
    if (owners.empty()) write.verb = Write::Verb::remove;
    write.body.set_at_pointer("/metadata/ownerReferences", kube::encode(owners));
    write.body.set_at_pointer("/spec/ports", kube::encode(ports));
    plan_.writes.push_back(std::move(write));
    return true;  // Its slices go when we see that it has.
  }

  const ServicesSeen* seen_;
  std::map<std::string, Claimants> claims_;  // By the Service's name.
  std::map<std::string, const PoolShape*> pools_by_uid_;
  ServicePlan plan_;
};

}  // namespace

ServicePlan plan_services(const ServicesSeen& seen) { return ServicePlanner(seen).plan(); }

}  // namespace drover::pools
