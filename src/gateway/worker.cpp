#include "gateway/worker.h"

#include <unordered_set>

#include "base/log.h"
#include "gateway/call.h"
#include "gateway/errors.h"

namespace drover::gateway {
namespace {

constexpr std::size_t idle_connections_per_endpoint = 256;

net::ServerOptions server_options(Shared& shared) {
  net::ServerOptions options{.timeouts = shared.options.client};
  if (const auto& certificate = shared.options.certificate) {
    options.tls = [certificate] { return certificate->current(); };
  }
  options.refusal = [&shared](int status, const Error& error) {
    const std::string_view code = status == 408   ? "request_timeout"
                                  : status == 431 ? "headers_too_large"
                                                  : "invalid_http";
    shared.metrics.model("").requests(status).Increment();
    log::info("request", {{"status", status}, {"error", error.message}});
    return error_response({status, code, error.message});
  };
  return options;
}

}  // namespace

Worker::Worker(Shared& shared)
    : shared_(&shared),
      server_([this](net::Exchange& exchange) { return serve_call(*this, exchange); },
              server_options(shared)) {
  if (shared.options.kv) tokenizer_.emplace(*shared.options.kv, *shared.balancer);
}

void Worker::replace(std::shared_ptr<const routing::RouteTable> table) {
  table_ = std::move(table);
  const std::unordered_set listed(table_->endpoints.begin(), table_->endpoints.end());
  std::erase_if(clients_, [&](const auto& entry) { return !listed.contains(entry.first); });
  replaced.notify_all();
}

void Worker::replace(Access access) {
  access_ = std::move(access);
  replaced.notify_all();
}

std::shared_ptr<net::HttpClient> Worker::client_for(
    const std::shared_ptr<routing::Endpoint>& endpoint) {
  std::shared_ptr<net::HttpClient>& client = clients_[endpoint];
  if (!client) {
    const net::ClientOptions options{.connect_timeout = shared_->options.connect_timeout,
                                     .max_idle = idle_connections_per_endpoint};
    client = std::make_shared<net::HttpClient>(endpoint->origin(), options);
  }
  return client;
}

}  // namespace drover::gateway
