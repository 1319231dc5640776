#include "models/writer.h"

#include "kube/json_text.h"

namespace drover::models {

using kube::ApiFailure;
using kube::ApiResult;

namespace {

ApiFailure refusal_of(kube::ApiError error, const Desired& object) {
  error.message =
      fmt::format("the {} {}: {}", object.resource.kind, object.metadata.name,
                  error.code == 404 ? "its CRD is not installed; see drover crds" : error.message);
  return ApiFailure(std::move(error));
}

std::string title_of(const kube::Resource& resource, const kube::Key& key) {
  return fmt::format("{}/{}", resource.kind, key.name);
}

}  // namespace

Task<ApiResult<Problem>> Writer::make_way(std::span<const Desired> objects, kube::Ref owner) {
  for (const Desired& object : objects) {
    const kube::Key key = kube::key_of(object.metadata);
    const auto cached = caches_->child(object.resource, key);
    if (cached && belongs_to(cached->metadata, owner)) continue;
    const auto stored = co_await caches_->manager.client().get(object.resource, key);
    if (!stored && stored.error().code == 404) {
      if (!applied_.contains(title_of(object.resource, key))) continue;
      if (const auto alive = co_await confirm(owner); !alive) co_return ApiFailure(alive.error());
      continue;
    }
    if (!stored) co_return refusal_of(stored.error(), object);
    const auto other = Child::read(object.resource, *stored);
    if (!other || !belongs_to(other->metadata, owner)) {
      co_return workload::Objection{
          object.resource == api::InferenceService::resource ? "AbortProcessing" : "NameInUse",
          fmt::format("the {} {} ({}) exists and is not ours; delete it, or choose another name",
                      object.resource.kind, key.name, object.resource.api_version())};
    }
    if (const auto done = co_await inherit_fields(other->ref(), *stored); !done)
      co_return refusal_of(done.error(), object);
  }
  co_return Problem();
}

// A child may have vanished because its owner was deleted, which that cache has yet to show.
Task<ApiResult<>> Writer::confirm(kube::Ref owner) {
  const auto stored = co_await caches_->manager.client().get(owner.resource, owner.key);
  if (!stored && !stored.error().not_found()) co_return ApiFailure(stored.error());
  if (stored && kube::string_at(*stored, "/metadata/uid") == owner.uid &&
      kube::string_at(*stored, "/metadata/deletionTimestamp").empty())
    co_return {};
  co_return ApiFailure(kube::ApiError::from_status(
      {{"kind", "Status"}, {"reason", "Conflict"}, {"message", "it has been deleted"}}, 409));
}

// Otherwise what llmaz had applied would stay for ever beside what we apply.
Task<ApiResult<>> Writer::inherit_fields(kube::Ref target, const boost::json::value& stored) {
  for (int index = 0;; ++index) {
    const std::string entry = fmt::format("/metadata/managedFields/{}/", index);
    const std::string_view manager = kube::string_at(stored, entry + "manager");
    if (manager.empty()) co_return {};
    if (manager != "llmaz" || kube::string_at(stored, entry + "operation") != "Apply") continue;
    kube::Patch rename{.type = kube::Patch::Type::json};
    rename.body = boost::json::array{
        boost::json::object{{"op", "test"}, {"path", entry + "manager"}, {"value", manager}},
        boost::json::object{{"op", "replace"},
                            {"path", entry + "manager"},
                            {"value", kube::ClientOptions().field_manager}}};
    const auto done =
        co_await caches_->manager.client().patch(std::move(target), std::move(rename));
    co_return done.transform([](const auto&) {});
  }
}

Task<ApiResult<>> Writer::apply(const Desired& object) {
  const kube::Key key = kube::key_of(object.metadata);
  const boost::json::value body{{"metadata", kube::encode(object.metadata)}, {"spec", object.spec}};
  const std::string intent = digest_of(body);
  Applied& last = applied_[title_of(object.resource, key)];
  const auto is_as_left = [&] {
    const auto seen = caches_->child(object.resource, key);
    return seen && seen->metadata.uid == last.uid && seen->edition == last.edition &&
           kube::controller_of(seen->metadata) != nullptr &&
           kube::has_labels(seen->metadata.labels, object.metadata.labels) &&
           kube::has_labels(seen->metadata.annotations, object.metadata.annotations);
  };
  if (last.intent == intent && is_as_left()) co_return {};

  const auto stored = co_await caches_->manager.client().apply(object.resource, body);
  if (!stored) co_return refusal_of(stored.error(), object);
  const auto written = Child::read(object.resource, *stored);
  if (!written) co_return ApiFailure(written.error());
  last = {intent, written->metadata.uid, written->edition};
  kube::CatchUp cache(caches_->cache_of(object.resource));
  // A Deployment's controller annotates it, which is a new generation too.
  const bool is_shown = co_await cache.until([&] {
    const auto seen = caches_->child(object.resource, key);
    return is_as_left() || (seen && seen->metadata.uid == last.uid &&
                            seen->metadata.generation > written->metadata.generation);
  });
  if (!is_shown) unseen_.push_back({written->ref(), written->metadata.generation});
  co_return {};
}

bool Writer::is_ahead_of_caches() {
  std::erase_if(unseen_, [this](const Unseen& each) {
    const kube::ObjectMeta* seen =
        caches_->cache_of(each.object.resource).get(each.object.key).metadata;
    return seen == nullptr || seen->uid != each.object.uid || seen->generation >= each.generation ||
           now() >= each.expiry;
  });
  return !unseen_.empty();
}

Task<ApiResult<>> Writer::merge(kube::Ref target, boost::json::value change) {
  const auto stored = co_await caches_->manager.client().patch(target, {.body = change});
  if (!stored && stored.error().not_found()) co_return {};
  if (!stored) co_return ApiFailure(stored.error());
  const auto written = Child::read(target.resource, *stored);
  if (!written) co_return ApiFailure(written.error());
  const auto asked = Child::read(target.resource, change).value_or(Child()).metadata;
  kube::Cache& cache = caches_->cache_of(target.resource);
  kube::CatchUp catch_up(cache);
  const bool is_shown = co_await catch_up.until([&] {
    const kube::ObjectMeta* seen = cache.get(target.key).metadata;
    return seen == nullptr || (seen->generation >= written->metadata.generation &&
                               kube::has_labels(seen->labels, asked.labels));
  });
  if (!is_shown) unseen_.push_back({written->ref(), written->metadata.generation});
  co_return {};
}

Task<ApiResult<>> Writer::annotate(kube::Ref target, std::string_view key, std::string_view value) {
  kube::Cache& cache = caches_->cache_of(target.resource);
  const auto is_shown = [&] {
    const kube::ObjectMeta* seen = cache.get(target.key).metadata;
    return seen == nullptr || kube::value_of(seen->annotations, key) == value;
  };
  if (is_shown()) co_return {};
  boost::json::value change;
  change.set_at_pointer("/metadata/annotations", nullptr).emplace_object()[key] =
      value.empty() ? boost::json::value() : boost::json::value(value);
  if (auto done = co_await merge(target, std::move(change)); !done) co_return done;
  kube::CatchUp catch_up(cache);
  co_await catch_up.until(is_shown);
  co_return {};
}

Task<ApiResult<>> Writer::remove(kube::Ref target, kube::DeleteOptions options) {
  const auto done = co_await caches_->manager.client().remove(target, options);
  if (!done && !done.error().not_found()) co_return done;
  applied_.erase(title_of(target.resource, target.key));
  kube::Cache& cache = caches_->cache_of(target.resource);
  kube::CatchUp catch_up(cache);
  co_await catch_up.until([&] {
    const kube::ObjectMeta* seen = cache.get(target.key).metadata;
    return seen == nullptr || seen->deletion_timestamp;
  });
  co_return {};
}

Task<ApiResult<>> Writer::write_status(kube::Ref target, boost::json::value status,
                                       std::vector<kube::Notice> notices) {
  kube::CatchUp catch_up(caches_->cache_of(target.resource));
  // A merge replaces the whole list of conditions, whoever wrote the last one.
  kube::Patch change{.body = {{"status", std::move(status)}}, .subresource = "status"};
  const auto stored = co_await caches_->manager.client().patch(target, std::move(change));
  if (!stored && stored.error().not_found()) co_return {};
  if (!stored) co_return ApiFailure(stored.error());
  for (kube::Notice& notice : notices) caches_->manager.events().record(target, std::move(notice));
  if (kube::string_at(*stored, "/metadata/resourceVersion") != target.seen_version)
    co_await catch_up.past(target.key, target.seen_version);
  co_return {};
}

}  // namespace drover::models
