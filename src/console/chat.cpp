#include "console/chat.h"

#include <array>
#include <ranges>

#include "base/text.h"
#include "console/replies.h"
#include "net/client.h"
#include "routing/explanation.h"

namespace drover::console {
namespace {

constexpr std::size_t largest_chat = 1U << 20U;
constexpr long most_chats = 32;
// Longer than the gateway holds a request, so that its own error is the one that is shown.
constexpr Duration gateway_patience = 1h;
constexpr std::size_t largest_key_list = 8U << 10U;

net::Response no_gateway() {
  return error_reply(503, "no_gateway",
                     "this process has no gateway: name one with --gateway-url to chat here");
}

net::Headers api_key_of(const net::Head& request) {
  const std::string_view key = request.get("x-api-key");
  if (key.empty()) return {};
  return {{"Authorization", fmt::format("Bearer {}", key)}};
}

// The engine's headers are a tenant's, so its word on the type is not taken either.
std::string lines_for_the_page(const net::Head& head) {
  std::string lines;
  const bool streamed = head.get("content-type").starts_with("text/event-stream");
  net::append_header(lines, "Content-Type", streamed ? "text/event-stream" : "application/json");
  for (const auto& [name, value] : protective_headers()) net::append_header(lines, name, value);
  constexpr std::array<std::string_view, 2> passed{routing::explanation_header, "X-Request-Id"};
  for (const std::string_view name : passed) {
    if (const auto value = head.get(name); !value.empty()) net::append_header(lines, name, value);
  }
  return lines;
}

// A page that goes away cancels this, which ends the engine's work.
Task<> pass_on(net::Exchange& exchange, net::Origin gateway, net::Request request) {
  net::HttpClient client(std::move(gateway));
  auto reply = co_await client.open(request, gateway_patience);
  if (!reply) {
    const std::string message = fmt::format("the gateway at {} did not answer: {}",
                                            client.origin().address.text(), reply.error().message);
    co_await send_reply(exchange, error_reply(502, "gateway_unavailable", message));
    co_return;
  }
  exchange.begin(reply->head().status, lines_for_the_page(reply->head()));
  while (true) {
    const auto piece = co_await reply->read_piece(now() + gateway_patience);
    if (!piece) co_return;
    if (piece->empty()) break;
    if (!co_await exchange.write(*piece)) co_return;
  }
  co_await exchange.finish();
}

}  // namespace

Task<> Chat::list_models(net::Exchange& exchange) const {
  if (!gateway_) return send_reply(exchange, no_gateway());
  return pass_on(exchange, *gateway_,
                 {.target = "/v1/models", .headers = api_key_of(exchange.request())});
}

Task<> Chat::complete(net::Exchange& exchange) {
  const std::shared_ptr<bool> counted = in_flight_;
  net::Body body;
  std::optional<net::Response> refusal;
  // No other site can send this type without asking first.
  if (!exchange.request().get("content-type").starts_with("application/json")) {
    refusal = error_reply(415, "not_json", "send `Content-Type: application/json`");
  } else if (counted.use_count() > most_chats + 1) {
    refusal = error_reply(429, "too_many_chats", fmt::format("{} chats are open", most_chats));
  } else if (const auto read = co_await exchange.read_body(body, largest_chat); !read) {
    refusal = error_reply(read.error().cause == Cause::too_large ? 413 : 400, "invalid_body",
                          read.error().message);
  }
  if (refusal || !gateway_) {
    co_await send_reply(exchange, refusal.value_or(no_gateway()));
    co_return;
  }
  net::Request request{"POST", "/v1/chat/completions", api_key_of(exchange.request()),
                       std::string(body.text())};
  request.headers.emplace_back("Content-Type", "application/json");
  request.headers.emplace_back(routing::explain_header, explain_keys());
  co_await pass_on(exchange, *gateway_, std::move(request));
}

// Any replica may be the one that gets the request.
std::string Chat::explain_keys() const {
  std::string keys = routers_->own_explain_key;
  for (const auto& [name, contact] : routers_->others().value_or(Routers::Contacts())) {
    const std::string& key = contact.explain_key;
    if (key.empty() || keys.size() + key.size() >= largest_key_list) continue;
    keys.append(keys.empty() ? "" : ",").append(key);
  }
  return keys;
}

}  // namespace drover::console
