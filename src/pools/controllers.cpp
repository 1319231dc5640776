#include "pools/controllers.h"

#include <algorithm>

#include "pools/service_plan.h"
#include "pools/status_plan.h"

// Both controllers have a namespace for a key, since its resources are judged together.
namespace drover::pools {
namespace {

using discovery::Catalog;
using kube::Key;
using kube::Next;

class StatusReconciler {
 public:
  StatusReconciler(kube::Manager& manager, std::shared_ptr<Catalog> catalog)
      : catalog_(std::move(catalog)), writer_(manager) {}

  void wake_on_changes(kube::Controller& controller) {
    changes_ = catalog_->on_change([&controller](const std::string& ns) { controller.wake({ns}); });
  }

  Task<kube::ApiResult<Next>> reconcile(const Key& key) {
    std::vector<Write> writes;
    const auto resolution = catalog_->of(key.ns);
    for (const auto& judged : resolution->attachments) {
      if (!catalog_->can_see(judged.attachment.pool)) continue;
      if (auto write = plan_status(judged, wall_now())) writes.push_back(std::move(*write));
    }
    return writer_.perform(key.ns, std::move(writes));
  }

 private:
  std::shared_ptr<Catalog> catalog_;
  Writer writer_;
  Catalog::Changes::Handle changes_;
};

class ServiceReconciler {
 public:
  ServiceReconciler(kube::Manager& manager, std::shared_ptr<Catalog> catalog,
                    const Options& options)
      : events_(&manager.events()),
        catalog_(std::move(catalog)),
        routers_(options.routers),
        services_(&manager.optional_informer<api::Service>(kube::Scope{.ns = options.scope.ns})),
        slices_(&manager.optional_informer<api::EndpointSlice>(
            kube::Scope{.ns = options.scope.ns,
                        .labels = fmt::format("{}={}", routers_label, routers_->ns())})),
        writer_(manager) {}

  void wake_on_changes(kube::Controller& controller) {
    const auto its_namespace = [](const kube::AnyObject& object) {
      return std::vector{Key{object.metadata->ns}};
    };
    controller.watch(services_->cache(), its_namespace);
    controller.watch(slices_->cache(), its_namespace);
    changes_ = catalog_->on_change([&controller](const std::string& ns) { controller.wake({ns}); });
    router_changes_ = routers_->on_change([this, &controller] {
      if (std::exchange(pickers_, routers_->pickers()) == routers_->pickers()) return;
      for (const auto& service : services_->list()) {
        if (service->metadata.labels.contains(routers_label))
          controller.wake({service->metadata.ns});
      }
    });
  }

  Task<kube::ApiResult<Next>> reconcile(Key key) {
    if (!routers_->is_informed() || services_->forbidden() || slices_->forbidden())
      co_return Next::after(5s);
    ServicesSeen seen{routers_->ns(), routers_->pickers(), catalog_->of(key.ns),
                      services_->list(key.ns), slices_->list(key.ns)};
    ServicePlan plan = plan_services(seen);
    if (!plan.writes.empty()) {
      // With a stale watch of the Leases, we would undo what other replicas have rightly written.
      auto pickers = co_await routers_->read_pickers();
      if (!pickers) co_return kube::ApiFailure(pickers.error());
      seen.pickers = std::move(*pickers);
      plan = plan_services(seen);
    }
    announce(key.ns, plan.complaints);
    co_return co_await writer_.perform(key.ns, std::move(plan.writes));
  }

 private:
  // Each gets one Event for as long as it holds.
  void announce(const std::string& ns, const std::vector<Complaint>& complaints) {
    const auto earlier = announced_.extract(ns);
    for (const auto& [pool, notice] : complaints) {
      const std::pair said(pool.uid, notice);
      if (!earlier || !earlier.mapped().contains(said)) events_->record(pool, notice);
      announced_[ns].insert(said);
    }
  }

  kube::EventRecorder* events_;
  std::shared_ptr<Catalog> catalog_;
  discovery::ReplicaRoster* routers_;
  kube::Informer<api::Service>* services_;
  kube::Informer<api::EndpointSlice>* slices_;
  Writer writer_;
  std::set<net::HostPort> pickers_;
  std::map<std::string, std::set<std::pair<std::string, kube::Notice>>> announced_;
  Catalog::Changes::Handle changes_;
  discovery::ReplicaRoster::Changes::Handle router_changes_;
};

template <class Reconciler>
void add_by_namespace(kube::Manager& manager, std::string name, std::unique_ptr<Reconciler> made) {
  Reconciler& reconciler = *made;
  reconciler.wake_on_changes(manager.controller(
      std::move(name), [kept = std::move(made)](const Key& key) { return kept->reconcile(key); }));
}

}  // namespace

void add_controllers(kube::Manager& manager, const Options& options) {
  const auto catalog = std::make_shared<Catalog>(manager, options.scope);
  add_by_namespace(manager, "attachments", std::make_unique<StatusReconciler>(manager, catalog));
  if (options.routers == nullptr) return;
  add_by_namespace(manager, "picker-services",
                   std::make_unique<ServiceReconciler>(manager, catalog, options));
}

}  // namespace drover::pools
