#include "gateway/call.h"

#include "base/log.h"
#include "gateway/inference.h"
#include "gateway/model_list.h"
#include "routing/trace_context.h"

namespace drover::gateway {
namespace {

constexpr double most_held_requests = 10'000;

// Once running, one slow newcomer must not delay every "no such model" for long.
constexpr Duration new_endpoint_patience = 500ms;

// The picker passes /tokenize on unread, so it is not among the routes that both know.
const routing::Api* route_for(std::string_view path) {
  const routing::Api* known = routing::api_for(path);
  return known == nullptr && path.ends_with(tokenize_api.path) ? &tokenize_api : known;
}

OrRefusal<> authenticate(Call& call) {
  const Access& access = call.worker.access();
  if (!access.known) return refuse(503, "not_ready", "the gateway has not yet read its API keys");
  if (!access.keys) return {};
  const std::string_view key = presented_key(call.exchange.request());
  if (key.empty())
    return refuse(401, "missing_api_key", "send an API key as `Authorization: Bearer KEY`");
  const Grant* grant = access.keys->find(key);
  if (grant == nullptr) return refuse(401, "invalid_api_key", "the API key is not valid");
  call.grant = {access.keys, grant};
  return {};
}

// Everything but inference. No other path is ever forwarded.
Task<OrRefusal<net::Response>> local_answer(Call& call) {
  const net::Head& request = call.exchange.request();
  const auto model = model_in_path(request.path());
  if (!model && call.api == nullptr) {
    co_return refuse(404, "unknown_route",
                     fmt::format("the gateway does not serve {:?}", truncate(request.path(), 200)));
  }
  if (!model || (request.method != "GET" && request.method != "HEAD")) {
    co_return refuse(405, "method_not_allowed",
                     fmt::format("this route takes {}", model ? "GET" : "POST"));
  }
  while (co_await call.hold_for_discovery()) {
  }
  co_return model->empty() ? list_models(call) : describe_model(call, *model);
}

OrRefusal<net::Response> health(const Call& call) {
  if (call.exchange.request().path() != "/healthz" && !call.worker.shared().ready) {
    return refuse(503, "not_ready", "the gateway is starting or stopping");
  }
  return net::Response{.body = "ok\n"};
}

Task<> send_own_answer(Call& call, OrRefusal<net::Response> answer) {
  if (!answer) call.problem = answer.error().message;
  net::Response response =
      answer ? std::move(*answer)
             : error_response(answer.error(), call.api != nullptr && call.api->is_anthropic);
  if (response.status == 405)
    response.headers.emplace_back("Allow", call.api != nullptr ? "POST" : "GET, HEAD");
  response.headers.emplace_back("X-Request-Id", call.id.text());
  if (call.explanation) {
    response.headers.emplace_back(routing::explanation_header,
                                  call.explanation->header(call.route.get()));
  }
  if (co_await call.exchange.respond(response)) call.status = response.status;
}

}  // namespace

Call::Call(Worker& owner, net::Exchange& client)
    : worker(owner),
      exchange(client),
      id(client.request(), owner.random()),
      api(route_for(client.request().path())) {}

Call::~Call() {
  const double seconds = to_seconds(now() - start);
  if (api != nullptr || status != 200) metrics().requests(status).Increment();
  if (route && !spare) metrics().duration.Observe(seconds);
  if (status != 499) outcome.set_status(status);
  if (status < 400 && problem.empty() && !worker.shared().options.access_log) return;
  const net::Head& request = exchange.request();
  log::write(status >= 500 ? log::Level::warn : log::Level::info, "request",
             {{"id", id.text()},
              {"trace_id", routing::trace_id_in(request.headers)},
              {"method", truncate(request.method, 16)},
              {"path", truncate(request.path(), 200)},
              {"status", status},
              {"ms", std::llround(seconds * 1000)},
              {"key", grant ? grant->name : ""},
              {"model", route ? route->full_name : ""},
              {"endpoint", endpoint ? endpoint->address() : ""},
              {"attempts", attempts},
              {"error", problem}});
}

ModelMetrics& Call::metrics() {
  if (metrics_ == nullptr)
    metrics_ = &worker.shared().metrics.model(route ? std::string_view(route->full_name) : "");
  return *metrics_;
}

Task<bool> Call::hold(Duration patience) {
  held_since_ = std::min(held_since_, now());
  prometheus::Gauge& held = worker.shared().metrics.held_requests;
  if (held.Value() >= most_held_requests) co_return false;
  const HeldRequest counted(held);
  co_return co_await wait_until(worker.replaced, held_since_ + patience);
}

Task<> Call::stop_after(Task<> signal) {
  co_await signal;
  stop_.notify_all();
}

void Call::stop_when(Task<> signal) {
  stopper_.cancel();
  stopper_.spawn(stop_after(std::move(signal)));
}

Task<> Call::stopped() { co_await stop_.wait(); }

Task<bool> Call::hold_for_discovery() {
  if (worker.table().complete) co_return false;
  const Shared& shared = worker.shared();
  const Duration limit = shared.options.hold_timeout;
  co_return co_await hold(shared.ready ? std::min(new_endpoint_patience, limit) : limit);
}

Task<> serve_call(Worker& worker, net::Exchange& exchange) {
  Call call(worker, exchange);
  // For load balancers that can probe only the port that they send to.
  const std::string_view path = exchange.request().path();
  if (path == "/health" || path == "/healthz" || path == "/readyz") {
    co_await send_own_answer(call, health(call));
    co_return;
  }

  while (!worker.access().known) {
    if (!co_await call.hold(worker.shared().options.hold_timeout)) break;
  }
  OrRefusal<> outcome = authenticate(call);
  if (outcome && (call.api == nullptr || exchange.request().method != "POST")) {
    co_await send_own_answer(call, co_await local_answer(call));
    co_return;
  }
  if (outcome) outcome = co_await serve_inference(call);
  if (!outcome) co_await send_own_answer(call, std::unexpected(std::move(outcome).error()));
}

}  // namespace drover::gateway
