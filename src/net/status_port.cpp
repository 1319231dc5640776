#include "net/status_port.h"

namespace drover::net {
namespace {

Response status_page(std::string_view path, const Metrics& metrics,
                     const std::function<Result<>()>& ready) {
  if (path == "/metrics") {
    return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = metrics.page()};
  }
  if (path == "/healthz") return {.body = "ok\n"};
  if (path != "/readyz") return {.status = 404, .body = "try /metrics, /healthz or /readyz\n"};
  const Result<> state = ready();
  return state ? Response{.body = "ok\n"}
               : Response{.status = 503, .body = state.error().message + '\n'};
}

Task<> send_page(Exchange& exchange, Response page) { co_await exchange.respond(page); }

}  // namespace

Handler status_handler(const Metrics& metrics, std::function<Result<>()> ready) {
  return [&metrics, ready = std::move(ready)](Exchange& exchange) {
    return send_page(exchange, status_page(exchange.request().path(), metrics, ready));
  };
}

}  // namespace drover::net
