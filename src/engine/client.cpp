#include "engine/client.h"

namespace drover::engine {
namespace {

constexpr Duration call_timeout = 2s;
constexpr std::size_t page_limit = 4U << 20U;
constexpr net::ClientOptions one_connection{.connect_timeout = call_timeout, .max_idle = 1};

}  // namespace

Client::Client(net::Origin origin, const std::string& api_key, const Scraping& scraping,
               const Labels& labels)
    : http_(origin, one_connection),
      metrics_path_(scraping.path),
      dialect_(scraping.dialect_for(labels)),
      cache_tokens_(scraping.cache_tokens) {
  if (scraping.port != 0) origin.address.port = scraping.port;
  if (scraping.tls) origin.tls = scraping.tls;
  if (scraping.port != 0 || scraping.tls)
    metrics_http_ = std::make_unique<net::HttpClient>(std::move(origin), one_connection);
  if (!api_key.empty()) headers_.emplace_back("Authorization", "Bearer " + api_key);
}

void Client::hang_up() {
  http_ = net::HttpClient(http_.origin(), one_connection);
  if (metrics_http_) *metrics_http_ = net::HttpClient(metrics_http_->origin(), one_connection);
}

Task<Result<std::string>> Client::get(net::HttpClient& http, std::string path) {
  const net::Request request{.target = path, .headers = headers_};
  auto page = co_await http.fetch(request, call_timeout, page_limit);
  if (!page) co_return wrap(page.error(), "GET " + path);
  const int status = page->head.status;
  if (status != 200) {
    co_return fail(status == 404 ? Cause::not_found : Cause::other, "GET {}: {} {}", path, status,
                   net::reason_phrase(status));
  }
  co_return std::move(page->body);
}

Task<Result<std::vector<Model>>> Client::models() {
  const auto page = co_await get(http_, "/v1/models");
  if (!page) co_return Failure(page.error());
  auto listed = parse_models(*page);
  if (!listed) co_return wrap(listed.error(), "GET /v1/models");
  co_return listed;
}

Task<Result<Load>> Client::load() {
  net::HttpClient& http = metrics_http_ ? *metrics_http_ : http_;
  const auto page = co_await get(http, metrics_path_);
  if (!page) co_return Failure(page.error());
  auto parsed = dialect_->read(*page);
  if (!parsed)
    co_return fail(Cause::not_found, "GET {}: no request counts of a known engine", metrics_path_);
  if (cache_tokens_ != 0) parsed->cache_tokens = cache_tokens_;
  co_return std::move(*parsed);
}

Task<Result<>> Client::health() {
  const auto page = co_await get(http_, "/health");
  if (!page && page.error().cause != Cause::not_found) co_return Failure(page.error());
  co_return {};
}

}  // namespace drover::engine
