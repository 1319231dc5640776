#include "models/caches.h"

#include "api/inference_pool.h"
#include "api/service.h"
#include "base/yaml.h"
#include "kube/json_text.h"
#include "workload/marks.h"

namespace drover::models {
namespace {

const kube::Key global_config{"llmaz-system", "llmaz-global-config"};

kube::Scope labelled_ours() { return {.labels = std::string(workload::marks::service)}; }

template <const kube::Resource& resource>
Result<kube::AnyObject> decode_child(const boost::json::value& object) {
  return Child::read(resource, object).transform([](Child read) {
    const auto child = std::make_shared<const Child>(std::move(read));
    return kube::AnyObject{child, &child->metadata};
  });
}

template <const kube::Resource& resource>
void watch_kind(std::list<ChildCache>& all, kube::Client& client,
                kube::Scope scope = labelled_ours()) {
  all.emplace_back(client, resource, std::move(scope), decode_child<resource>);
}

std::shared_ptr<const Child> as_child(const kube::AnyObject& object) {
  return std::static_pointer_cast<const Child>(object.value);
}

}  // namespace

kube::Key owner_key(const kube::ObjectMeta& child) {
  const std::string_view labelled = kube::value_of(child.labels, workload::marks::service);
  const kube::OwnerReference* controller = kube::controller_of(child);
  return {child.ns,
          labelled.empty() && controller != nullptr ? controller->name : std::string(labelled)};
}

ChildCache::ChildCache(kube::Client& client, const kube::Resource& resource, kube::Scope scope,
                       kube::Reflector::Decoder decoder)
    : by_owner(&cache.add_index(
          "owner",
          [](const kube::AnyObject& each) { return std::vector{owner_key(*each.metadata)}; })),
      reflector(client, resource, std::move(scope), decoder, cache, fresh_random()) {
  // The others may not be needed, and a write that is refused says what is missing.
  if (resource != kinds::deployment) reflector.make_optional();
}

Caches::Caches(kube::Manager& its_manager)
    : manager(its_manager),
      models(manager.optional_informer<api::OpenModel>()),
      runtimes(manager.optional_informer<api::BackendRuntime>()),
      playgrounds(manager.optional_informer<api::Playground>()),
      services(manager.optional_informer<api::InferenceService>()),
      pods(manager.informer<Pod>(labelled_ours())),
      nodes(manager.optional_informer<api::Node>()),
      namespaces(manager.optional_informer<api::Namespace>()),
      config(manager.optional_informer<GlobalConfig>(
          kube::Scope{.ns = global_config.ns, .fields = "metadata.name=" + global_config.name})) {
  kube::Client& client = manager.client();
  watch_kind<kinds::deployment>(children, client);
  watch_kind<kinds::leader_worker_set>(children, client, {});  // llmaz's have no label of ours.
  watch_kind<api::InferencePool::resource>(children, client);
  watch_kind<api::Service::resource>(children, client);
  watch_kind<kinds::autoscaler>(children, client);
  watch_kind<kinds::budget>(children, client);
  for (ChildCache& kind : children) reflectors_.spawn(kind.reflector.run());
}

Task<> Caches::wait_synced() {
  co_await manager.wait_synced();
  for (ChildCache& kind : children) co_await kind.reflector.wait_synced();
}

ChildCache& Caches::children_of_kind(const kube::Resource& resource) {
  const auto found = std::ranges::find(
      children, resource, [](const ChildCache& kind) { return kind.reflector.resource(); });
  ensure(found != children.end(), "every kind of child is watched");
  return *found;
}

kube::Cache& Caches::cache_of(const kube::Resource& resource) {
  if (resource == api::InferenceService::resource) return services.cache();
  if (resource == api::Playground::resource) return playgrounds.cache();
  if (resource == api::OpenModel::resource) return models.cache();
  if (resource == api::BackendRuntime::resource) return runtimes.cache();
  return resource == Pod::resource ? pods.cache() : children_of_kind(resource).cache;
}

std::shared_ptr<const Child> Caches::child(const kube::Resource& resource, const kube::Key& key) {
  const kube::AnyObject found = cache_of(resource).get(key);
  if (!found || !found.metadata->labels.contains(workload::marks::service)) return nullptr;
  if (resource != api::InferenceService::resource) return as_child(found);
  return std::make_shared<const Child>(resource, *found.metadata, found.metadata->generation);
}

Children Caches::children_of(const kube::Ref& owner) const {
  Children found;
  for (const ChildCache& kind : children) {
    for (const kube::Key& key : kind.by_owner->keys(owner.key)) {
      auto each = as_child(kind.cache.get(key));
      if (belongs_to(each->metadata, owner) && !each->metadata.deletion_timestamp)
        found.push_back(std::move(each));
    }
  }
  return found;
}

workload::ModelFinder Caches::model_finder() const {
  return [this](const std::string& name) { return models.get({"", name}); };
}

workload::Site Caches::site_in(const std::string& ns, workload::Site site) const {
  if (const auto space = namespaces.get({"", ns})) {
    // These levels forbid the cache's hostPath.
    const auto level = kube::value_of(space->metadata.labels, "pod-security.kubernetes.io/enforce");
    if (level == "baseline" || level == "restricted") site.cache_dir.clear();
  }
  if (const auto stored = config.get(global_config)) {
    if (const auto settings = yaml::parse(kube::value_of(stored->data, "config.data")))
      site.scheduler_name = kube::string_at(*settings, "/scheduler-name");
  }
  return site;
}

}  // namespace drover::models
