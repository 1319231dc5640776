#include "discovery/cluster_catalog.h"

#include <algorithm>
#include <set>

#include "api/older_kinds.h"

namespace drover::discovery {

Result<> PoolScope::check_group(std::string_view group) {
  constexpr std::string_view current = api::InferencePool::resource.group;
  if (group == current || group == api::experimental_group || group == api::prototype_group)
    return {};
  return fail("{:?} has no pools: expected {}, {} or {}", group, current, api::experimental_group,
              api::prototype_group);
}

template <class T, class Add>
void Catalog::follow(kube::Informer<T>& informer, Add add) {
  const auto collect = [&informer, add](const std::string& ns, Contents& into) {
    for (const auto& object : informer.list(ns)) add(*object, into);
  };
  const auto invalidate = [this](const kube::AnyObject& before, const kube::AnyObject& after) {
    const std::string& ns = (after ? after : before).metadata->ns;
    resolved_.erase(ns);
    changes_.notify(ns);
  };
  kinds_.push_back({&informer, &informer.cache(), collect, informer.cache().subscribe(invalidate)});
}

template <class T, class Convert>
void Catalog::follow_pools(kube::Manager& manager, Convert convert) {
  if (!scope_.name.empty() && scope_.group != T::resource.group) return;
  auto& informer = manager.informer<T>(kube::Scope{.ns = scope_.ns});
  if (scope_.name.empty() && T::resource != api::InferencePool::resource) informer.make_optional();
  follow(informer, [this, convert](const T& pool, Contents& into) {
    if (scope_.name.empty() || scope_.name == pool.metadata.name)
      into.pools.push_back(convert(pool));
  });
}

template <class T>
void Catalog::follow_attachments(kube::Manager& manager) {
  follow(manager.optional_informer<T>(kube::Scope{.ns = scope_.ns}), [](const T& object,
                                                                        Contents& into) {
    if (object.metadata.deletion_timestamp) return;
    std::ranges::move(attachments_of(object, T::resource), std::back_inserter(into.attachments));
  });
}

// Newer kinds come first, as `resolve` needs them.
Catalog::Catalog(kube::Manager& manager, PoolScope scope, std::int32_t llm_server_port)
    : scope_(std::move(scope)) {
  const auto alpha = [](const auto& pool) { return shape_of(pool, pool.resource); };
  follow_pools<api::InferencePool>(manager, [](const auto& pool) { return shape_of(pool); });
  follow_pools<api::Alpha2Pool>(manager, alpha);
  follow_pools<api::Alpha1Pool>(manager, alpha);
  follow_pools<api::LlmServerPool>(
      manager, [llm_server_port](const auto& pool) { return shape_of(pool, llm_server_port); });
  follow_attachments<api::InferenceObjective>(manager);
  follow_attachments<api::ExperimentalObjective>(manager);
  follow_attachments<api::InferenceModelRewrite>(manager);
  follow_attachments<api::ExperimentalRewrite>(manager);
  follow_attachments<api::InferenceModel>(manager);
  follow_attachments<api::Alpha1Model>(manager);
  follow_attachments<api::LlmService>(manager);
}

Task<> Catalog::wait_synced() {
  for (const Followed& kind : kinds_) co_await kind.informer->wait_synced();
}

std::shared_ptr<const Resolution> Catalog::of(const std::string& ns) {
  if (const auto known = resolved_.find(ns); known != resolved_.end()) return known->second;
  Contents contents;
  for (const Followed& kind : kinds_) kind.collect(ns, contents);
  const bool is_empty = contents.pools.empty() && contents.attachments.empty();
  auto made = std::make_shared<const Resolution>(
      resolve(std::move(contents.pools), std::move(contents.attachments)));
  if (!is_empty) resolved_[ns] = made;
  return made;
}

bool Catalog::can_see(const api::PoolRef& pool) const {
  if (!scope_.name.empty()) return pool.name == scope_.name && pool.group == scope_.group;
  return std::ranges::none_of(kinds_, [&](const Followed& kind) {
    const kube::Resource& resource = kind.informer->resource();
    return resource.group == pool.group && resource.kind == pool.kind && kind.informer->forbidden();
  });
}

Catalog::Changes::Handle Catalog::on_change(const std::function<void(const std::string&)>& call) {
  std::set<std::string> namespaces;
  for (const Followed& kind : kinds_) {
    for (const auto& object : kind.cache->objects()) namespaces.insert(object.metadata->ns);
  }
  for (const std::string& ns : namespaces) call(ns);
  return changes_.add(call);
}

}  // namespace drover::discovery
