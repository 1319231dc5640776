#include "kube/finalizer.h"

#include <algorithm>

namespace drover::kube {
namespace {

Task<ApiResult<>> write_finalizers(Client& client, Resource resource, ObjectMeta wanted) {
  const Ref target{resource, key_of(wanted), wanted.uid};
  Patch change;
  change.body.set_at_pointer("/metadata/finalizers", encode(wanted.finalizers));
  change.body.set_at_pointer("/metadata/resourceVersion", wanted.resource_version);
  co_return (co_await client.patch(target, std::move(change))).transform([](auto&&) {});
}

}  // namespace

Lifecycle lifecycle_of(const ObjectMeta& metadata, std::string_view finalizer) {
  const bool held = std::ranges::contains(metadata.finalizers, finalizer);
  if (metadata.deletion_timestamp) return held ? Lifecycle::needs_cleanup : Lifecycle::gone;
  return held ? Lifecycle::live : Lifecycle::needs_finalizer;
}

Task<ApiResult<>> add_finalizer(Client& client, Resource resource, ObjectMeta seen,
                                std::string finalizer) {
  if (std::ranges::contains(seen.finalizers, finalizer)) co_return {};
  seen.finalizers.push_back(std::move(finalizer));
  co_return co_await write_finalizers(client, resource, std::move(seen));
}

Task<ApiResult<>> remove_finalizer(Client& client, Resource resource, ObjectMeta seen,
                                   std::string finalizer) {
  if (std::erase(seen.finalizers, finalizer) == 0) co_return {};
  auto written = co_await write_finalizers(client, resource, std::move(seen));
  if (!written && written.error().not_found()) co_return {};
  co_return written;
}

}  // namespace drover::kube
