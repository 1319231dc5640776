#include "console/console.h"

#include <algorithm>

#include <boost/json.hpp>

#include "base/text.h"
#include "console/replies.h"
#include "console/web_files.h"
#include "net/json_response.h"

namespace drover::console {
namespace {

std::string content_type_of(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "application/octet-stream";
}

net::Response web_file_at(std::string_view path) {
  const auto files = web_files();
  const auto file = std::ranges::find_if(files, [&](const WebFile& one) {
    return path == "/" ? one.name == "index.html"
                       : path.starts_with('/') && path.substr(1) == one.name;
  });
  if (file == files.end()) return error_reply(404, "unknown_route", "the console is at /");
  return {.content_type = content_type_of(file->name), .body = std::string(file->content)};
}

std::optional<net::Response> check_method(const net::Head& request) {
  const bool posts = request.path() == "/api/chat";
  if (posts ? request.method == "POST" : request.method == "GET" || request.method == "HEAD")
    return std::nullopt;
  const std::string allowed = posts ? "POST" : "GET, HEAD";
  net::Response refusal = error_reply(405, "method_not_allowed", "this route takes " + allowed);
  refusal.headers.emplace_back("Allow", allowed);
  return refusal;
}

}  // namespace

Console::Console(net::Listener listener, Options options)
    : options_(std::move(options)),
      guard_(is_loopback(listener.address().host), options_.token_file),
      server_([this](net::Exchange& exchange) { return serve(exchange); },
              {.timeouts = {.idle = 2min}}) {
  server_.listen(std::move(listener));
}

Task<> Console::serve(net::Exchange& exchange) {
  const net::Head& request = exchange.request();
  std::optional<net::Response> refusal = guard_.refusal_for(request);
  if (!refusal) refusal = check_method(request);
  if (refusal) {
    co_await send_reply(exchange, std::move(*refusal));
  } else if (request.path() == "/api/chat") {
    co_await chat_.complete(exchange);
  } else if (request.path() == "/api/models") {
    co_await chat_.list_models(exchange);
  } else {
    co_await send_reply(exchange, co_await answer(request));
  }
}

Task<net::Response> Console::answer(const net::Head& request) {
  const std::string_view path = request.path();
  if (path == "/api/about") co_return about();
  if (path == "/api/traffic") {
    const auto after = parse_number<std::int64_t>(request.query("after").value_or("0"));
    if (!after) co_return error_reply(400, "invalid_time", "`after` must be a sample's `time`");
    co_return net::json_text_response(200, co_await traffic_.page(*after));
  }
  if (path != "/api/overview") co_return web_file_at(path);
  if (!options_.read_overview)
    co_return error_reply(404, "no_cluster", "this gateway runs without Kubernetes");
  auto json = co_await overview_.get();
  if (!json) co_return error_reply(502, "cluster_unavailable", json.error().message);
  co_return net::json_text_response(200, std::move(*json));
}

net::Response Console::about() const {
  return net::json_text_response(200, boost::json::serialize(boost::json::object{
                                          {"version", options_.version},
                                          {"cluster", options_.read_overview != nullptr},
                                          {"gateway", options_.gateway.has_value()}}));
}

}  // namespace drover::console
