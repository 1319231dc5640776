#include "agents/llama/sleep.h"

#include "agents/llama/replies.h"
#include "base/text.h"
#include "net/json_response.h"

namespace drover::agents::llama {
namespace {

constexpr std::size_t longest_rpc = 16U << 10U;

Task<net::Response> go_to_sleep(Supervisor& supervisor, const net::Head& request) {
  const std::string level = request.query("level").value_or("1");
  const std::string mode = request.query("mode").value_or("abort");
  if ((level != "1" && level != "2") || (mode != "abort" && mode != "wait")) {
    co_return error_reply(400, "BadRequestError", "level is 1 or 2, and mode is abort or wait");
  }
  co_await supervisor.sleep(level == "1", mode == "wait");
  co_return net::json_response(200, {{"status", "sleeping"}, {"level", level == "1" ? 1 : 2}});
}

// Weights and cache come with the server, so it starts when the cache is asked for, which is last.
Task<net::Response> wake_up(Supervisor& supervisor, const net::Head& request) {
  json::array tags;
  for (const std::string_view tag : {"weights", "kv_cache"}) {
    if (request.target.contains(fmt::format("tags={}", tag))) tags.emplace_back(tag);
  }
  const bool everything = !request.query("tags");
  if (!everything && tags.empty()) {
    co_return error_reply(400, "BadRequestError", "the tags are weights and kv_cache");
  }
  if (everything || tags.back() == "kv_cache") {
    const Result<> woken = co_await supervisor.wake();
    if (!woken) co_return error_reply(500, "InternalServerError", woken.error().message);
  }
  co_return net::json_response(200,
                               {{"status", "awake"}, {"tags", everything ? json::value() : tags}});
}

// A new server reads its weights anyway.
Task<net::Response> collective_rpc(net::Exchange& exchange) {
  net::Body body;
  const auto read = co_await exchange.read_body(body, longest_rpc);
  if (!read) co_return unread_body_reply(read.error());
  if (string_at(json_or_null(body.text()), "/method") != "reload_weights") {
    co_return error_reply(400, "BadRequestError", "the only method is reload_weights");
  }
  co_return net::json_response(200, {{"results", json::array(1)}});
}

}  // namespace

bool is_sleep_route(std::string_view path) {
  return path == "/sleep" || path == "/wake_up" || path == "/is_sleeping" ||
         path == "/collective_rpc" || path == "/reset_prefix_cache";
}

Task<net::Response> sleep_route(Supervisor& supervisor, net::Exchange& exchange) {
  const net::Head& request = exchange.request();
  const std::string_view path = request.path();
  if (request.method != (path == "/is_sleeping" ? "GET" : "POST")) {
    co_return error_reply(405, "BadRequestError", "Method Not Allowed");
  }
  if (supervisor.lineage().latest() == nullptr) co_return unavailable_reply();
  if (path == "/sleep") co_return co_await go_to_sleep(supervisor, request);
  if (path == "/wake_up") co_return co_await wake_up(supervisor, request);
  if (path == "/collective_rpc") co_return co_await collective_rpc(exchange);
  if (path == "/reset_prefix_cache") co_return net::Response();  // A new server has none.

  // The controller takes "awake" to mean that it serves, and "asleep" that the GPU is free.
  co_await supervisor.settled();
  if (!supervisor.asleep() && !supervisor.lineage().serving()) co_return unavailable_reply();
  co_return net::json_response(200, {{"is_sleeping", supervisor.asleep()}});
}

}  // namespace drover::agents::llama
