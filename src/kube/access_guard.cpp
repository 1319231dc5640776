#include "kube/access_guard.h"

#include <boost/json.hpp>

#include "base/log.h"

namespace drover::kube {
namespace {

constexpr Duration verdict_lifetime = 1min;
constexpr Duration refusal_lifetime = 5s;
constexpr std::size_t most_verdicts = 256;
constexpr int most_open_reviews = 16;

constexpr Resource token_reviews{"authentication.k8s.io", "v1", "TokenReview", "tokenreviews",
                                 false};
constexpr Resource access_reviews{"authorization.k8s.io", "v1", "SubjectAccessReview",
                                  "subjectaccessreviews", false};

json::value member_at(const json::value& reply, std::string_view pointer) {
  const auto found = reply.try_at_pointer(pointer);
  return found ? *found : json::value();
}

}  // namespace

net::Handler AccessGuard::protect(net::Handler handler) {
  return [this, handler = std::move(handler)](net::Exchange& exchange) {
    return serve(handler, exchange);
  };
}

Task<> AccessGuard::serve(const net::Handler& handler, net::Exchange& exchange) {
  int status = 200;
  if (exchange.request().path() == path_) {
    const auto parts = cut(exchange.request().get("authorization"), " ");
    status = 401;
    if (parts && equals_ignoring_case(parts->first, "bearer") && !trim(parts->second).empty())
      status = co_await status_for(valid_utf8(trim(parts->second)));
  }
  if (status == 200) {
    co_await handler(exchange);
    co_return;
  }
  const net::Response refusal{.status = status,
                              .body = fmt::format("{}\n", net::reason_phrase(status))};
  co_await exchange.respond(refusal);
}

Task<int> AccessGuard::status_for(std::string token) {
  std::erase_if(verdicts_, [](const auto& entry) { return entry.second.expiry <= now(); });
  if (const auto known = verdicts_.find(token); known != verdicts_.end())
    co_return known->second.status;
  if (open_reviews_ >= most_open_reviews) co_return 429;
  ++open_reviews_;
  const std::unique_ptr<int, void (*)(int*)> closing(&open_reviews_, [](int* open) { --*open; });
  const auto status = co_await review(token);
  if (!status) {
    log::warn("cannot check a reader's token",
              {{"path", path_}, {"error", status.error().message}});
    co_return 500;
  }
  const Duration lifetime = *status == 200 ? verdict_lifetime : refusal_lifetime;
  if (verdicts_.size() < most_verdicts) verdicts_[std::move(token)] = {*status, now() + lifetime};
  co_return *status;
}

Task<ApiResult<int>> AccessGuard::review(const std::string& token) {
  json::value question = json::object{{"spec", json::object{{"token", token}}}};
  const auto identity = co_await client_->create(token_reviews, std::move(question));
  if (!identity) co_return ApiFailure(identity.error());
  if (member_at(*identity, "/status/authenticated") != true) co_return 401;

  const json::object spec{
      {"user", member_at(*identity, "/status/user/username")},
      {"uid", member_at(*identity, "/status/user/uid")},
      {"groups", member_at(*identity, "/status/user/groups")},
      {"extra", member_at(*identity, "/status/user/extra")},
      {"nonResourceAttributes", json::object{{"path", path_}, {"verb", "get"}}}};
  question = json::object{{"spec", spec}};
  const auto access = co_await client_->create(access_reviews, std::move(question));
  if (!access) co_return ApiFailure(access.error());
  co_return member_at(*access, "/status/allowed") == true ? 200 : 403;
}

}  // namespace drover::kube
