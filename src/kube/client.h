#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "kube/api_error.h"
#include "kube/config.h"
#include "kube/meta.h"
#include "kube/watch.h"

namespace drover::kube {

// Which objects of a kind. Empty parts select everything.
struct Scope {
  std::string ns;
  std::string labels;  // "app=chat,!canary"
  std::string fields;  // "spec.nodeName=a"

  bool operator==(const Scope&) const = default;
};

struct Patch {
  // `strategic` works on built-in kinds only.
  enum class Type : std::uint8_t { merge, json, strategic };

  Type type = Type::merge;
  json::value body;
  std::string subresource;
};

struct DeleteOptions {
  enum class Propagation : std::uint8_t { background, foreground, orphan };

  Propagation propagation = Propagation::background;
  std::optional<std::int64_t> grace_seconds;
  std::string resource_version;  // A further precondition, if not empty.
};

struct ClientOptions {
  std::string field_manager = "drover";
  bool strict_fields = false;   // The server refuses unknown fields rather than drop them.
  Duration timeout = 30s;       // For each attempt at a request.
  std::size_t page_size = 200;  // Every informer holds one page as it starts.
};

// Receives a list page by page, so that only one page is held as JSON.
struct PageReader {
  std::function<void()> restart;  // The snapshot expired: forget the pages so far.
  std::function<void(json::array& items)> read;
};

// Calls the API server from one loop. It must outlive its tasks, which own their arguments.
//
// A 429 or 5xx with Retry-After is tried again up to 10 times, and a GET whose connection broke up
// to 3 times. Each verb comes in a JSON form, and in a typed form that is a thin wrapper.
class Client {
 public:
  static Result<std::unique_ptr<Client>> create(Config config, ClientOptions options = {});
  explicit Client(std::unique_ptr<Transport> transport, ClientOptions options = {});

  Task<ApiResult<json::value>> get(Resource resource, const Key& key,
                                   const std::string& subresource = {});

  // A consistent snapshot. Returns the version to watch from.
  Task<ApiResult<std::string>> list(Resource resource, Scope scope, PageReader reader);

  // The server ends it after `timeout`, and we do 5 s later.
  Task<ApiResult<Watch>> watch(Resource resource, Scope scope, std::string version,
                               Duration timeout);

  // These take the name and namespace from the object, and fill in its apiVersion and kind.
  Task<ApiResult<json::value>> create(Resource resource, json::value object);
  // The object must be whole, with the resourceVersion that was read.
  Task<ApiResult<json::value>> update(Resource resource, json::value object);
  // Forced server-side apply of our whole intent. It creates the object, unless that has a UID.
  Task<ApiResult<json::value>> apply(Resource resource, json::value object,
                                     const std::string& subresource = {});

  // A merge or strategic patch carries the target's UID, and a JSON patch tests it.
  Task<ApiResult<json::value>> patch(Ref target, Patch change);

  // Success means that deletion has begun. A target with a UID spares its namesakes.
  Task<ApiResult<>> remove(const Ref& target, const DeleteOptions& options = {});

  // A refusal with the cause "DisruptionBudget" comes back at once, for the caller to requeue.
  Task<ApiResult<>> evict(const Ref& pod, const DeleteOptions& options = {});

  // Whether the kind is installed. An error means that we could not find out.
  Task<ApiResult<bool>> serves(Resource resource);

  template <Kind T>
  Task<ApiResult<T>> get(const Key& key) {
    return decoded<T>(get(T::resource, key));
  }

  template <Kind T>
  Task<ApiResult<std::vector<T>>> list(Scope scope = {}) {
    return decoded<std::vector<T>>(list_whole(T::resource, std::move(scope)));
  }

  template <Kind T>
  Task<ApiResult<T>> create(const T& object) {
    return decoded<T>(create(T::resource, encode(object)));
  }

  // Only for structs that model every field, since a PUT erases the others.
  template <Kind T>
    requires T::models_every_field
  Task<ApiResult<T>> update(const T& object) {
    return decoded<T>(update(T::resource, encode(object)));
  }

  template <Kind T>
  Task<ApiResult<T>> apply(const T& object) {
    return decoded<T>(apply(T::resource, encode(object)));
  }

  // `status` is a described struct or JSON.
  template <class Status>
  Task<ApiResult<>> apply_status(Ref target, const Status& status) {
    return apply_encoded_status(std::move(target), encode(status));
  }

 private:
  struct Call;

  template <class T>
  static Task<ApiResult<T>> decoded(Task<ApiResult<json::value>> call) {
    const auto reply = co_await call;
    if (!reply) co_return ApiFailure(reply.error());
    co_return decode<T>(*reply);
  }

  Task<ApiResult<std::unique_ptr<Incoming>>> open(const Call& call);
  Task<ApiResult<json::value>> perform(Call call);
  Task<ApiResult<json::value>> perform_on_status(Ref target, Call call);
  Task<ApiResult<json::value>> list_whole(Resource resource, Scope scope);
  Task<ApiResult<>> apply_encoded_status(Ref target, json::value status);
  Call apply_call(const Resource& resource, json::value object,
                  const std::string& subresource) const;
  std::string write_query() const;

  std::unique_ptr<Transport> transport_;
  ClientOptions options_;
};

}  // namespace drover::kube
