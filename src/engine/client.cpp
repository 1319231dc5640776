#include "engine/client.h"

namespace drover::engine {
namespace {

constexpr Duration call_timeout = 2s;
constexpr std::size_t page_limit = 4U << 20U;

}  // namespace

Client::Client(net::Origin origin, const std::string& api_key)
    : http_(std::move(origin), {.connect_timeout = call_timeout, .max_idle = 1}) {
  if (!api_key.empty()) headers_.emplace_back("Authorization", "Bearer " + api_key);
}

Task<Result<std::string>> Client::get(std::string path) {
  const net::Request request{.target = path, .headers = headers_};
  auto page = co_await http_.fetch(request, call_timeout, page_limit);
  if (!page) co_return wrap(page.error(), "GET " + path);
  const int status = page->head.status;
  if (status != 200) {
    co_return fail(status == 404 ? Cause::not_found : Cause::other, "GET {}: {} {}", path, status,
                   net::reason_phrase(status));
  }
  co_return std::move(page->body);
}

Task<Result<std::vector<Model>>> Client::models() {
  const auto page = co_await get("/v1/models");
  if (!page) co_return Failure(page.error());
  auto listed = parse_models(*page);
  if (!listed) co_return wrap(listed.error(), "GET /v1/models");
  co_return listed;
}

Task<Result<Load>> Client::load() {
  const auto page = co_await get("/metrics");
  if (!page) co_return Failure(page.error());
  if (const auto parsed = parse_load(*page)) co_return *parsed;
  co_return fail(Cause::not_found, "GET /metrics: no request counts of a known engine");
}

Task<Result<>> Client::health() {
  const auto page = co_await get("/health");
  if (!page && page.error().cause != Cause::not_found) co_return Failure(page.error());
  co_return {};
}

}  // namespace drover::engine
