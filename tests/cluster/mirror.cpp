#include "tests/cluster/mirror.h"

namespace drover::cluster {
namespace {

using api::ConfigMap;
using kube::ApiFailure;
using kube::ApiResult;
using kube::Key;
using kube::Lifecycle;
using kube::Next;

constexpr const char* mirror_finalizer = "test.drover.dev/registry";

struct MirrorPlan {
  std::optional<ConfigMap> copy;  // To apply.
  MirrorStatus status;
};

MirrorPlan plan(const Mirror& mirror, const ConfigMap* source, const ConfigMap* copy,
                WallTime time) {
  MirrorPlan out{.status = mirror.status};
  set_condition(out.status.conditions,
                {.type = "Ready",
                 .status = source ? "True" : "False",
                 .reason = source ? "Copied" : "SourceNotFound",
                 .observed_generation = mirror.metadata.generation},
                time);
  if (source && (!copy || copy->data != source->data)) {
    out.copy = {{.name = mirror.metadata.name + "-copy", .ns = mirror.metadata.ns}, source->data};
    ensure(set_controller(out.copy->metadata, kube::ref(mirror)).has_value(),
           "a new child can be owned");
  }
  return out;
}

class MirrorReconciler {
 public:
  MirrorReconciler(kube::Manager& manager, Registry& registry)
      : manager_(&manager), registry_(&registry) {}

  Task<ApiResult<Next>> reconcile(Key key) {
    const auto mirror = manager_->informer<Mirror>().get(key);
    if (!mirror) co_return Next::on_change();  // Its owner reference collects the copy.
    kube::Client& client = manager_->client();
    ApiResult<> done;
    switch (kube::lifecycle_of(mirror->metadata, mirror_finalizer)) {
      case Lifecycle::needs_finalizer:
        done = co_await add_finalizer(client, Mirror::resource, mirror->metadata, mirror_finalizer);
        break;
      case Lifecycle::live:
        registry_->insert(key);
        done = co_await converge(*mirror);
        break;
      case Lifecycle::needs_cleanup:
        registry_->erase(key);
        done =
            co_await remove_finalizer(client, Mirror::resource, mirror->metadata, mirror_finalizer);
        break;
      case Lifecycle::gone:
        break;
    }
    co_return done.transform(Next::on_change);
  }

 private:
  Task<ApiResult<>> converge(const Mirror& mirror) {
    const auto& configs = manager_->informer<ConfigMap>();
    auto copies = configs.list(mirror.metadata.ns);
    std::erase_if(copies, [&](const auto& each) {
      return !is_controlled_by(each->metadata, mirror.metadata.uid);
    });
    const MirrorPlan todo =
        plan(mirror, configs.get({mirror.metadata.ns, mirror.spec.source}).get(),
             copies.empty() ? nullptr : copies.front().get(), std::chrono::system_clock::now());
    if (todo.copy) {
      const auto applied = co_await manager_->client().apply(*todo.copy);
      if (!applied) co_return ApiFailure(applied.error());
      manager_->events().record(kube::ref(mirror), {.reason = "Copied", .action = "Copy"});
    }
    if (todo.status == mirror.status) co_return {};
    co_return co_await manager_->client().apply_status(kube::ref(mirror), todo.status);
  }

  kube::Manager* manager_;
  Registry* registry_;
};

}  // namespace

std::unique_ptr<kube::Controller> make_mirror_controller(kube::Manager& manager,
                                                         Registry& registry) {
  auto& mirrors = manager.informer<Mirror>();
  // Indexed by the name asked for, so that a source that comes late still wakes its users.
  const auto by_source = mirrors.add_index("source", [](const Mirror& mirror) {
    return std::vector{Key{mirror.metadata.ns, mirror.spec.source}};
  });
  kube::Cache& configs = manager.informer<ConfigMap>().cache();
  auto controller = std::make_unique<kube::Controller>("mirror", mirrors.cache());
  controller->watch_children(configs, Mirror::resource);
  controller->watch(configs, [by_source](const auto& each) { return by_source.keys(each.key()); });
  controller->set_reconciler([reconciler = MirrorReconciler(manager, registry)](Key key) mutable {
    return reconciler.reconcile(std::move(key));
  });
  return controller;
}

}  // namespace drover::cluster
