#include "kube/client.h"

#include <array>

#include <boost/json/serialize.hpp>

#include "base/async.h"
#include "kube/requests.h"
#include "net/client.h"

namespace drover::kube {

struct Client::Call {
  std::string method = "GET";
  Result<std::string> path;
  std::string query;
  json::value body;
  std::string content_type = "application/json";
};

namespace {

constexpr int max_throttled_retries = 10;
constexpr int max_broken_retries = 3;
constexpr int max_status_retries = 5;
constexpr Duration max_retry_after = 1min;
constexpr std::size_t max_response = 512U << 20U;  // A list that the server did not page.
constexpr std::size_t max_error_body = 1U << 20U;

Task<Result<std::string>> read_whole(Incoming& body, std::size_t limit, Instant deadline) {
  std::string text;
  while (text.size() <= limit) {
    const auto piece = co_await body.read(deadline);
    if (!piece) co_return wrap(piece.error(), "the Kubernetes API server");
    if (piece->empty()) co_return text;
    text += *piece;
  }
  co_return fail(Cause::too_large, "the API server's answer exceeds {} bytes", limit);
}

ApiFailure replaced(const Ref& target) {
  ApiError error(Error{fmt::format("the {} {} was replaced by a namesake", target.resource.kind,
                                   target.key.text())});
  error.code = 409;
  error.reason = "Conflict";
  return ApiFailure(std::move(error));
}

Task<ApiResult<>> without_value(Task<ApiResult<json::value>> call) {
  const auto reply = co_await call;
  if (!reply) co_return ApiFailure(reply.error());
  co_return {};
}

}  // namespace

Result<std::unique_ptr<Client>> Client::create(Config config, ClientOptions options) {
  auto transport = make_transport(std::move(config));
  if (!transport) return Failure(transport.error());
  return std::make_unique<Client>(std::move(*transport), std::move(options));
}

Client::Client(std::unique_ptr<Transport> transport, ClientOptions options)
    : transport_(std::move(transport)), options_(std::move(options)) {
  ensure(!options_.field_manager.empty() && options_.field_manager.size() <= 128,
         "a field manager has 1 to 128 characters");
}

Task<ApiResult<std::unique_ptr<Incoming>>> Client::open(const Call& call) {
  if (!call.path) co_return Failure(call.path.error());
  net::Request request{.method = call.method, .target = *call.path};
  if (!call.query.empty()) request.target += '?' + call.query;
  request.headers.emplace_back("Accept", "application/json");
  request.headers.emplace_back("User-Agent", "drover");
  if (!call.body.is_null()) {
    request.headers.emplace_back("Content-Type", call.content_type);
    request.body = json::serialize(call.body);
  }
  for (int retries = 0;; ++retries) {
    auto sent = co_await transport_->send(request, options_.timeout);
    if (!sent) co_return Failure(sent.error());
    std::unique_ptr<Incoming> reply = std::move(*sent);
    if (reply->status / 100 == 2) co_return reply;

    const auto text = co_await read_whole(*reply, max_error_body, now() + options_.timeout);
    ApiError error =
        ApiError::from_status(parse_json(text.value_or("")).value_or(nullptr), reply->status);
    error.retry_after = reply->retry_after;
    reply.reset();
    const bool throttled = error.retry_after && (error.code == 429 || error.code >= 500) &&
                           !error.has_cause("DisruptionBudget") &&
                           !error.has_cause("ResourceVersionTooLarge");
    if (!throttled || retries == max_throttled_retries) co_return ApiFailure(std::move(error));
    co_await sleep_for(std::min(*error.retry_after, max_retry_after));
  }
}

Task<ApiResult<json::value>> Client::perform(Call call) {
  for (int retries = 0;; ++retries) {
    const auto reply = co_await open(call);
    if (!reply && reply.error().code != 0) co_return ApiFailure(reply.error());
    Result<std::string> text;
    if (reply) {
      text = co_await read_whole(**reply, max_response, now() + options_.timeout);
    } else {
      text = fail(reply.error().cause, "{}", reply.error().message);
    }
    if (text) {
      auto value = parse_json(*text);
      if (!value) co_return wrap(value.error(), "the API server's answer");
      co_return std::move(*value);
    }
    const bool repeatable = call.method == "GET" && text.error().cause == Cause::closed;
    if (!repeatable || retries == max_broken_retries) co_return Failure(text.error());
    co_await sleep_for(retries * 250ms);
  }
}

// The status of a custom resource ignores the UID in a write, so a version that is known to belong
// to that UID stands in for it.
Task<ApiResult<json::value>> Client::perform_on_status(Ref target, Call call) {
  const bool is_guarded = target.uid.empty() || !target.resource.group.contains('.') ||
                          !string_at(call.body, "/metadata/resourceVersion").empty();
  if (is_guarded || !call.body.is_object()) co_return co_await perform(std::move(call));
  for (int retries = 0;; ++retries) {
    if (target.seen_version.empty()) {
      const auto current = co_await get(target.resource, target.key);
      if (!current) co_return current;
      if (string_at(*current, "/metadata/uid") != target.uid) co_return replaced(target);
      target.seen_version = string_at(*current, "/metadata/resourceVersion");
    }
    boost::system::error_code left_to_the_server;
    call.body.set_at_pointer("/metadata/resourceVersion", std::exchange(target.seen_version, ""),
                             left_to_the_server);
    auto written = co_await perform(call);
    if (written || !written.error().conflict() || retries == max_status_retries) co_return written;
  }
}

std::string Client::write_query() const {
  return "fieldManager=" + net::percent_encode(options_.field_manager) +
         (options_.strict_fields ? "&fieldValidation=Strict" : "");
}

Task<ApiResult<json::value>> Client::get(Resource resource, const Key& key,
                                         const std::string& subresource) {
  return perform({.path = object_path(resource, key, subresource)});
}

Task<ApiResult<std::string>> Client::list(Resource resource, Scope scope, PageReader reader) {
  std::size_t limit = options_.page_size;
  std::string token;
  while (true) {
    Call call{.path = collection_path(resource, scope.ns),
              .query = fmt::format("limit={}{}{}", limit, selector_query(scope),
                                   parameter("continue", token))};
    auto page = co_await perform(std::move(call));
    if (!page && page.error().code == 410 && !token.empty() && limit != 0) {
      // Paging again could expire again, so ask for everything at once.
      reader.restart();
      token.clear();
      limit = 0;
      continue;
    }
    if (!page) co_return ApiFailure(page.error());
    std::string version(string_at(*page, "/metadata/resourceVersion"));
    // Anything else taken for an empty list would look like the deletion of every object.
    if (version.empty() || !page->get_object().contains("items")) {
      co_return fail(Cause::malformed, "the answer for {} is not a list", resource.plural);
    }
    if (json::array* items = page->get_object()["items"].if_array()) reader.read(*items);
    const std::string_view next = string_at(*page, "/metadata/continue");
    if (next.empty()) co_return version;
    if (next == token) co_return fail(Cause::malformed, "the list of {} repeats", resource.plural);
    token = next;
  }
}

Task<ApiResult<json::value>> Client::list_whole(Resource resource, Scope scope) {
  json::array all;
  PageReader reader{.restart = [&all] { all.clear(); },
                    .read =
                        [&all](json::array& items) {
                          for (json::value& item : items) all.push_back(std::move(item));
                        }};
  const auto listed = co_await list(resource, std::move(scope), std::move(reader));
  if (!listed) co_return ApiFailure(listed.error());
  co_return std::move(all);
}

Task<ApiResult<Watch>> Client::watch(Resource resource, Scope scope, std::string version,
                                     Duration timeout) {
  const Call call{
      .path = collection_path(resource, scope.ns),
      .query = fmt::format("watch=1&allowWatchBookmarks=true&timeoutSeconds={}{}{}",
                           std::max<std::int64_t>(timeout / 1s, 1),
                           parameter("resourceVersion", version), selector_query(scope))};
  auto reply = co_await open(call);
  if (!reply) co_return ApiFailure(reply.error());
  co_return Watch(std::move(*reply), now() + timeout + 5s);
}

Task<ApiResult<json::value>> Client::create(Resource resource, json::value object) {
  const Key key = complete(resource, object);
  return perform({"POST", home_path(resource, key), write_query(), std::move(object)});
}

Task<ApiResult<json::value>> Client::update(Resource resource, json::value object) {
  const Key key = complete(resource, object);
  auto path = object_path(resource, key);
  if (string_at(object, "/metadata/resourceVersion").empty()) {
    path = fail("an update of {} needs the resourceVersion that was read", key.text());
  }
  return perform({"PUT", std::move(path), write_query(), std::move(object)});
}

Client::Call Client::apply_call(const Resource& resource, json::value object,
                                const std::string& subresource) const {
  const Key key = complete(resource, object);
  return {"PATCH", object_path(resource, key, subresource), write_query() + "&force=true",
          std::move(object), "application/apply-patch+yaml"};
}

Task<ApiResult<json::value>> Client::apply(Resource resource, json::value object,
                                           const std::string& subresource) {
  return perform(apply_call(resource, std::move(object), subresource));
}

Task<ApiResult<>> Client::apply_encoded_status(Ref target, json::value status) {
  json::object object;
  object["metadata"] = identity_of(target);
  object["status"] = std::move(status);
  Call call = apply_call(target.resource, std::move(object), "status");
  return without_value(perform_on_status(std::move(target), std::move(call)));
}

Task<ApiResult<json::value>> Client::patch(Ref target, Patch change) {
  static constexpr std::array types{"application/merge-patch+json", "application/json-patch+json",
                                    "application/strategic-merge-patch+json"};
  if (!target.uid.empty() && change.body.is_array()) {
    json::array& steps = change.body.get_array();
    steps.emplace(steps.begin(),
                  json::object{{"op", "test"}, {"path", "/metadata/uid"}, {"value", target.uid}});
  } else if (!target.uid.empty()) {
    boost::system::error_code left_to_the_server;
    change.body.set_at_pointer("/metadata/uid", target.uid, left_to_the_server);
  }
  Call call{"PATCH", object_path(target.resource, target.key, change.subresource), write_query(),
            std::move(change.body), types.at(std::to_underlying(change.type))};
  if (change.subresource == "status") return perform_on_status(std::move(target), std::move(call));
  return perform(std::move(call));
}

Task<ApiResult<>> Client::remove(const Ref& target, const DeleteOptions& options) {
  return without_value(perform({.method = "DELETE",
                                .path = object_path(target.resource, target.key),
                                .body = delete_options(target, options)}));
}

Task<ApiResult<>> Client::evict(const Ref& pod, const DeleteOptions& options) {
  json::object eviction{{"apiVersion", "policy/v1"}, {"kind", "Eviction"}};
  eviction["metadata"] = identity_of({.key = pod.key});
  eviction["deleteOptions"] = delete_options(pod, options);
  return without_value(perform({.method = "POST",
                                .path = object_path(pod.resource, pod.key, "eviction"),
                                .body = std::move(eviction)}));
}

Task<ApiResult<bool>> Client::serves(Resource resource) {
  Call call{.path = version_path(resource)};
  auto listed = co_await perform(std::move(call));
  if (!listed && listed.error().code == 404) co_return false;
  if (!listed) co_return ApiFailure(listed.error());
  if (string_at(*listed, "/kind") != "APIResourceList") {
    co_return fail(Cause::malformed, "the answer for {} lists no kinds", resource.api_version());
  }
  if (const json::array* served = listed->get_object()["resources"].if_array()) {
    for (const json::value& each : *served) {
      if (string_at(each, "/name") == resource.plural) co_return true;
    }
  }
  co_return false;
}

}  // namespace drover::kube
