#include "local/api_access.h"

#include <boost/json.hpp>

#include "local/credentials.h"
#include "net/client.h"

namespace drover::local {

Result<ApiAccess> ApiAccess::open(const std::filesystem::path& kubeconfig,
                                  std::string field_manager) {
  // No environment, so that a proxy or $KUBECONFIG meant for other clusters has no say.
  auto config = kube::load_config({.kubeconfig = kubeconfig, .environment = {}});
  if (!config) return Failure(config.error());
  ApiAccess access;
  access.port_ = config->server.address.port;
  access.authority_ = config->authority.content;
  auto transport = kube::make_transport(std::move(*config));
  if (!transport) return Failure(transport.error());
  access.transport_ = transport->get();
  access.client_ = std::make_unique<kube::Client>(
      std::move(*transport), kube::ClientOptions{.field_manager = std::move(field_manager)});
  return access;
}

Task<Result<std::string>> ApiAccess::request_token(kube::Key account,
                                                   boost::json::object spec) const {
  constexpr Duration timeout = 30s;
  constexpr std::size_t largest_answer = 1U << 20U;
  const boost::json::object body{
      {"apiVersion", "authentication.k8s.io/v1"}, {"kind", "TokenRequest"}, {"spec", spec}};
  const net::Request request{
      .method = "POST",
      .target = fmt::format("/api/v1/namespaces/{}/serviceaccounts/{}/token",
                            net::percent_encode(account.ns), net::percent_encode(account.name)),
      .headers = {{"Content-Type", "application/json"}},
      .body = boost::json::serialize(body)};
  const std::string what = "token of service account " + account.text();
  const Instant deadline = now() + timeout;
  const auto reply = co_await transport_->send(request, timeout);
  if (!reply) co_return wrap(reply.error(), what);
  std::string text;
  while (text.size() < largest_answer) {
    const auto piece = co_await (*reply)->read(deadline);
    if (!piece) co_return wrap(piece.error(), what);
    if (piece->empty()) break;
    text += *piece;
  }
  const auto answer = kube::parse_json(text).value_or(nullptr);
  const std::string_view token = kube::string_at(answer, "/status/token");
  if (token.empty()) co_return wrap(kube::ApiError::from_status(answer, (*reply)->status), what);
  co_return std::string(token);
}

std::string ApiAccess::kubeconfig_for(boost::json::object user, std::string_view ns) const {
  return kubeconfig_text(port_, authority_, std::move(user), ns);
}

}  // namespace drover::local
