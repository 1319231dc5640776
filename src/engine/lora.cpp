#include "engine/lora.h"

#include <algorithm>

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "engine/lora_json.h"
#include "engine/models.h"

namespace drover::engine {
namespace {

namespace json = boost::json;
using Kind = LoraError::Kind;

constexpr std::size_t longest_list = 8U << 20U;
constexpr std::size_t longest_reply = 2U << 20U;  // SGLang's name every adapter that it has.
constexpr std::size_t longest_root = 4096;

// A key that was read from a file tends to end in a line break. One inside it becomes a space.
net::Headers bearing(std::string_view key) {
  if (trim(key).empty()) return {};
  return {{"Authorization", fmt::format("Bearer {}", trim(key))}};
}

net::Request json_post(std::string target, const json::object& body, std::string_view key) {
  net::Request request{.method = "POST",
                       .target = std::move(target),
                       .headers = bearing(key),
                       .body = json::serialize(body)};
  request.headers.emplace_back("Content-Type", "application/json");
  return request;
}

std::string route_of(Family family, std::string_view verb) {
  return fmt::format("{}/{}_lora_adapter", family == Family::vllm ? "/v1" : "", verb);
}

// JSON cannot carry the binary values that a Secret may also hold, and no store wants them.
json::object text_values(const kube::Labels& values) {
  json::object object;
  for (const auto& [name, value] : values) {
    if (valid_utf8(value) == value) object[name] = value;
  }
  return object;
}

std::unexpected<LoraError> unanswered(const Error& error) {
  const Kind kind = error.cause == Cause::unreachable ? Kind::unreachable
                    : error.cause == Cause::busy      ? Kind::other
                                                      : Kind::unknown;
  return std::unexpected(LoraError{kind, std::string(truncate(valid_utf8(error.message), 1024))});
}

bool is_accepted(const net::Fetched& reply) {
  return reply.head.status / 100 == 2 && field_of(json_or_null(reply.body), "success") != false;
}

std::unexpected<LoraError> refused(const net::Fetched& reply, std::string_view key,
                                   Secrets secrets = {}) {
  secrets.add(key);
  return std::unexpected(classify_refusal(reply.head.status, reply.body, secrets));
}

void add_once(std::vector<std::string>& names, std::string_view name) {
  if (name.empty() || name.size() > longest_root || names.size() >= most_models_per_engine) return;
  if (!std::ranges::contains(names, name)) names.emplace_back(name);
}

}  // namespace

Result<Inventory> parse_inventory(std::string_view body) {
  json::monotonic_resource memory(2 * body.size());
  const json::value page = json_or_null(body, &memory);
  const json::array* entries = field_of(page, "data").if_array();
  if (entries == nullptr) return fail(Cause::malformed, "not a JSON object with a `data` list");
  if (entries->size() > most_models_per_engine) {
    return fail(Cause::too_large, "more than {} models", most_models_per_engine);
  }
  Inventory inventory;
  for (const json::value& entry : *entries) {
    const std::string_view id = text_of(field_of(entry, "id"));
    const std::string_view root = truncate(text_of(field_of(entry, "root")), longest_root);
    const std::string_view parent =
        truncate(text_of(field_of(entry, "parent")), longest_model_name);
    if (id.empty() || id.size() > longest_model_name) continue;
    inventory.says_sglang |= field_of(entry, "owned_by") == "sglang";
    if (!parent.empty()) {
      inventory.adapters.emplace(id, Inventory::Adapter{std::string(root), std::string(parent)});
      continue;
    }
    add_once(inventory.base_models, id);
    add_once(inventory.base_roots, root);
    if (const json::array* aliases = field_of(entry, "aliases").if_array()) {
      const std::size_t count = std::min<std::size_t>(aliases->size(), 64);
      for (std::size_t i = 0; i < count; ++i)
        add_once(inventory.base_models, text_of((*aliases)[i]));
    }
  }
  return inventory;
}

Task<Result<net::Fetched>> LoraClient::get(const net::Request& request, Duration timeout) {
  if (!keeping_)
    keeping_ = std::make_shared<net::HttpClient>(origin_, net::ClientOptions{.max_idle = 1});
  const auto http = keeping_;
  co_return co_await http->fetch(request, timeout, longest_list);
}

// On a new connection: when a kept one breaks, nobody knows whether the server saw the request.
Task<LoraResult<net::Fetched>> LoraClient::post(net::Request request, Duration timeout) {
  net::HttpClient once(origin_, {.max_idle = 0});
  auto reply = co_await once.fetch(request, timeout, longest_reply);
  if (!reply) co_return unanswered(reply.error());
  co_return std::move(*reply);
}

Task<LoraResult<Inventory>> LoraClient::list(std::string key, Duration timeout) {
  const Instant deadline = now() + timeout;
  const net::Request request{.target = "/v1/models", .headers = bearing(key)};
  auto reply = co_await get(request, timeout);
  // An engine that died with the request in hand is best reported by its closed port.
  if (!reply && reply.error().cause == Cause::closed && now() < deadline) {
    reply = co_await get(request, deadline - now());
  }
  if (!reply) co_return unanswered(reply.error());
  if (reply->head.status != 200) co_return refused(*reply, key);
  if (!reply->head.get(keyless_header).empty()) {
    co_return std::unexpected(LoraError{Kind::unauthorized, "the API key is missing or wrong"});
  }
  auto inventory = parse_inventory(reply->body);
  if (!inventory) {
    co_return std::unexpected(LoraError{Kind::other, "/v1/models: " + inventory.error().message});
  }
  co_return std::move(*inventory);
}

Task<LoraResult<>> LoraClient::load(Family family, std::string name, std::string path,
                                    std::string key, Duration timeout) {
  const json::object body{{"lora_name", name}, {"lora_path", path}};
  const auto reply = co_await post(json_post(route_of(family, "load"), body, key), timeout);
  if (!reply) co_return std::unexpected(reply.error());
  if (!is_accepted(*reply)) co_return refused(*reply, key);
  co_return {};
}

Task<LoraResult<>> LoraClient::unload(Family family, std::string name, std::string key,
                                      Duration timeout) {
  const json::object body{{"lora_name", name}};
  const auto reply = co_await post(json_post(route_of(family, "unload"), body, key), timeout);
  if (!reply) co_return std::unexpected(reply.error());
  const bool absent = reply->body.contains("cannot be found") ||  // vLLM's words, and SGLang's.
                      reply->body.contains("does not exist");
  if (!absent && !is_accepted(*reply)) co_return refused(*reply, key);
  co_return {};
}

Task<LoraResult<std::uint32_t>> LoraClient::deliver(Delivery delivery, std::string key,
                                                    Duration timeout) {
  json::object body{{"lora_name", delivery.name}};
  if (delivery.url.starts_with('/')) {
    body["lora_path"] = delivery.url;  // AIBrix's sidecar refuses a path as an `artifact_url`.
  } else {
    body["artifact_url"] = delivery.url;
    if (!delivery.credentials.empty()) body["credentials"] = text_values(delivery.credentials);
    if (!delivery.config.empty()) body["additional_config"] = text_values(delivery.config);
  }
  net::Request request = json_post("/v1/lora_adapter/load", body, key);
  if (delivery.max_rank != 0) {
    request.headers.emplace_back(max_rank_header, std::to_string(delivery.max_rank));
  }
  const auto reply = co_await post(std::move(request), timeout);
  if (!reply) co_return std::unexpected(reply.error());
  if (is_accepted(*reply)) {
    const auto in_header = parse_number<std::uint32_t>(reply->head.get(rank_header));
    co_return in_header.value_or(count_of(field_of(json_or_null(reply->body), "rank")));
  }
  Secrets secrets;
  secrets.add_url(delivery.url);
  for (const auto& [name, value] : delivery.credentials) secrets.add(value);
  for (const auto& [name, value] : delivery.config) secrets.add_setting(name, value);
  co_return refused(*reply, key, std::move(secrets));
}

Task<LoraResult<>> LoraClient::discard(std::string name, std::string key, Duration timeout) {
  return clean_up(std::move(name), false, std::move(key), timeout);
}

Task<LoraResult<>> LoraClient::release(std::string name, std::string key, Duration timeout) {
  return clean_up(std::move(name), true, std::move(key), timeout);
}

Task<LoraResult<>> LoraClient::clean_up(std::string name, bool keep, std::string key,
                                        Duration timeout) {
  const json::object body{{"lora_name", name}, {"cleanup_local", true}};
  net::Request request = json_post("/v1/lora_adapter/unload", body, key);
  if (keep) request.headers.emplace_back(keep_header, "true");
  const auto reply = co_await post(std::move(request), timeout);
  if (!reply) co_return std::unexpected(reply.error());
  if (!is_accepted(*reply)) co_return refused(*reply, key);
  co_return {};
}

Task<Result<std::string>> LoraClient::metrics_page(std::string key, Duration timeout) {
  const net::Request request{.target = "/metrics", .headers = bearing(key)};
  auto page = co_await get(request, timeout);
  if (!page) co_return wrap(page.error(), "GET /metrics");
  if (const int status = page->head.status; status != 200) {
    co_return fail("GET /metrics: {} {}", status, net::reason_phrase(status));
  }
  co_return std::move(page->body);
}

}  // namespace drover::engine
