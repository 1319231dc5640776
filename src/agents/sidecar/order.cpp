#include "agents/sidecar/order.h"

#include <algorithm>
#include <set>

#include <boost/json/serialize.hpp>

#include "base/files.h"
#include "base/text.h"
#include "engine/lora_json.h"
#include "net/json_response.h"

namespace drover::agents::sidecar {
namespace {

namespace json = boost::json;
using engine::field_of;

constexpr std::size_t longest_name = 262;  // A resource's name, and the suffix of a new version.
constexpr std::size_t longest_secret = 1U << 20U;
constexpr std::size_t most_secret_keys = 256;

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= longest_name && is_alphanumeric(name.front()) &&
         std::ranges::all_of(
             name, [](char c) { return is_alphanumeric(c) || c == '-' || c == '_' || c == '.'; });
}

Failure not_plain(std::string_view field) {
  return fail(
      "{} must be 1 to {} letters, digits, '-', '_' and '.', and begin with a letter or digit",
      field, longest_name);
}

Result<> read_text(const json::value& body, std::string_view field, std::string& text) {
  const json::value& value = field_of(body, field);
  if (!value.is_null() && !value.is_string()) return fail("{} must be a string", field);
  text = engine::text_of(value);
  return {};
}

Result<> read_texts(const json::value& body, std::string_view field,
                    artifacts::Credentials& texts) {
  const json::value& value = field_of(body, field);
  if (value.is_null()) return {};
  if (!value.is_object()) return fail("{} must be an object", field);
  for (const auto& [name, text] : value.get_object()) {
    if (!text.is_string()) return fail("every value of {} must be a string", field);
    texts.emplace(name, text.get_string());
  }
  return {};
}

Result<artifacts::Credentials> read_mounted_secret(const std::filesystem::path& folder) {
  artifacts::Credentials values;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code ignored;
    if (!entry->is_regular_file(ignored)) continue;  // Such as the kubelet's `..data`.
    if (values.size() == most_secret_keys) return fail("it has over {} keys", most_secret_keys);
    const auto value = read_file(entry->path(), longest_secret);
    if (!value) return Failure(value.error());
    values.emplace(name, trim(without_bom(*value)));
  }
  if (error) return system_failure(folder.string(), error.value());
  return values;
}

json::object with_reason(json::object body, const LoraError& error) {
  body["reason"] = engine::reason_of(error.kind);
  if (error.rank != 0) body["rank"] = error.rank;
  if (error.max_rank != 0) body["max_rank"] = error.max_rank;
  return body;
}

int status_for(Kind kind) {
  switch (kind) {
    case Kind::already_loaded:
    case Kind::name_conflict:
      return 400;
    case Kind::unauthorized:
      return 401;
    case Kind::not_found:
    case Kind::disabled:
      return 404;
    case Kind::unknown:
      return 408;
    case Kind::unreachable:
      return 502;
    default:
      return 500;
  }
}

std::string_view type_for(int status) {
  if (status == 400) return "ValidationError";
  if (status == 404) return "NotFoundError";
  if (status == 408) return "TimeoutError";
  return status == 502 ? "ConnectionError" : "ServerError";
}

}  // namespace

Result<> read_order(const net::Head& head, std::string_view body, Order& order) {
  const auto authorization = cut(head.get("authorization"), " ");
  if (authorization && equals_ignoring_case(authorization->first, "bearer")) {
    order.key = authorization->second;
  }
  // A web page can post any other type to a port on loopback.
  const std::string_view type = head.get("content-type");
  if (!equals_ignoring_case(trim(type.substr(0, type.find(';'))), "application/json")) {
    return fail("the Content-Type must be application/json");
  }
  const json::value fields = engine::json_or_null(without_bom(body));
  if (!fields.is_object()) return fail("the body must be a JSON object");
  order.passes_through = !field_of(fields, "lora_path").is_null();
  for (const Result<>& read :
       {read_text(fields, "lora_name", order.name), read_text(fields, "artifact_url", order.url),
        read_text(fields, "lora_path", order.path),
        read_text(fields, "credentials_secret", order.credentials_secret),
        read_texts(fields, "credentials", order.credentials),
        read_texts(fields, "additional_config", order.config)}) {
    if (!read) return read;
  }
  if (!is_plain_name(order.name)) return not_plain("lora_name");
  if (!order.credentials_secret.empty() && !is_plain_name(order.credentials_secret)) {
    return not_plain("credentials_secret");
  }
  const json::value& cleanup = field_of(fields, "cleanup_local");
  if (!cleanup.is_null() && !cleanup.is_bool()) return fail("cleanup_local must be true or false");
  order.cleans_up = cleanup != false && head.get(engine::keep_header).empty();
  if (const std::string_view limit = head.get(engine::max_rank_header); !limit.empty()) {
    const auto number = parse_number<std::uint32_t>(limit);
    if (!number) return fail("{} must be a whole number", engine::max_rank_header);
    order.max_rank = *number;
  }
  return {};
}

LoraResult<artifacts::Credentials> credentials_for(const Order& order,
                                                   const std::filesystem::path& secrets_dir) {
  Result<artifacts::Credentials> credentials = order.credentials;
  if (order.credentials.empty() && !order.credentials_secret.empty()) {
    credentials = read_mounted_secret(secrets_dir / order.credentials_secret);
  }
  if (!credentials)
    return refuse(Kind::denied, "credentials_secret: {}", credentials.error().message);
  // Stores read a key in any letter case.
  std::set<std::string> overridden;
  for (const auto& [name, value] : order.config) overridden.insert(lower_case(name));
  std::erase_if(*credentials,
                [&](const auto& entry) { return overridden.contains(lower_case(entry.first)); });
  credentials->insert(order.config.begin(), order.config.end());
  return std::move(*credentials);
}

net::Response success_reply(const Order& order, const Loaded& loaded) {
  const std::string message = fmt::format("The adapter {} is loaded.", order.name);
  net::Response reply{.body = message};
  if (!order.passes_through) {
    json::object body{{"status", "success"},
                      {"message", message},
                      {"local_path", loaded.path},
                      {"engine_response", json::object{{"message", message}}}};
    if (loaded.rank != 0) body["rank"] = loaded.rank;
    reply = net::json_response(200, body);
  }
  if (loaded.rank != 0)
    reply.headers.emplace_back(engine::rank_header, std::to_string(loaded.rank));
  return reply;
}

net::Response unloaded_reply(const Order& order) {
  return net::json_response(
      200,
      {{"status", "success"}, {"message", fmt::format("The adapter {} is unloaded.", order.name)}});
}

net::Response failure_reply(const Order& order, const LoraError& error) {
  if (order.passes_through) return error_reply(status_for(error.kind), error);
  return net::json_response(500, with_reason({{"error", valid_utf8(error.message)}}, error));
}

net::Response invalid_reply(const Order& order, const Error& error) {
  const LoraError refusal{Kind::other, error.message};
  return order.passes_through ? error_reply(400, refusal) : failure_reply(order, refusal);
}

net::Response error_reply(int status, const LoraError& error) {
  return net::json_response(status, with_reason({{"object", "error"},
                                                 {"message", valid_utf8(error.message)},
                                                 {"type", type_for(status)},
                                                 {"param", nullptr},
                                                 {"code", status}},
                                                error));
}

}  // namespace drover::agents::sidecar
