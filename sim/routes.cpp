#include "sim/routes.h"

#include <algorithm>

#include "base/text.h"

namespace drover::sim {
namespace {

constexpr std::size_t max_request_body = 256U << 20U;

struct Route {
  std::string_view method;
  std::string_view path;
  Traffic traffic;
  Task<> (*serve)(Call&);
};

template <Api Which>
Task<> infer(Call& call) {
  return serve_inference(call, Which);
}

template <Api Which>
Task<> render(Call& call) {
  return serve_render(call, Which);
}

Task<> report_health(Call& call) { return call.respond(200, "", ""); }

Task<> report_version(Call& call) {
  return call.respond(200, fmt::format(R"({{"version":"{}","simulated":true}})", vllm_version));
}

Task<> report_metrics(Call& call) {
  call.instance.note_running_adapters();
  return call.respond(200, metrics_page(call.instance), "text/plain; version=0.0.4; charset=utf-8");
}

constexpr Route vllm_routes[] = {
    {"POST", "/v1/chat/completions", Traffic::inference, infer<Api::chat>},
    {"POST", "/v1/completions", Traffic::inference, infer<Api::completions>},
    {"POST", "/v1/embeddings", Traffic::inference, infer<Api::embeddings>},
    {"POST", "/v1/responses", Traffic::inference, infer<Api::responses>},
    {"POST", "/v1/messages", Traffic::inference, infer<Api::messages>},
    {"POST", "/v1/messages/count_tokens", Traffic::inference, infer<Api::count_tokens>},
    {"POST", "/tokenize", Traffic::other, infer<Api::tokenize>},
    {"POST", "/v1/chat/completions/render", Traffic::other, render<Api::chat>},
    {"POST", "/v1/completions/render", Traffic::other, render<Api::completions>},
    {"GET", "/v1/models", Traffic::models, list_models},
    {"GET", "/health", Traffic::health, report_health},
    {"GET", "/metrics", Traffic::metrics, report_metrics},
    {"GET", "/version", Traffic::other, report_version},
    {"POST", "/v1/load_lora_adapter", Traffic::other, load_adapter},
    {"POST", "/v1/unload_lora_adapter", Traffic::other, unload_adapter},
    {"POST", "/sleep", Traffic::other, go_to_sleep},
    {"POST", "/wake_up", Traffic::other, wake_up},
    {"GET", "/is_sleeping", Traffic::other, report_sleep},
    {"POST", "/collective_rpc", Traffic::other, collective_rpc},
    {"POST", "/reset_prefix_cache", Traffic::other, reset_prefix_cache},
};

constexpr Route no_route{"GET", "none", Traffic::other, nullptr};

// Counts a request. The destructor runs even when the client leaves and the handler is cancelled.
class Accounting {
 public:
  Accounting(Call& call, const Route& route) : call_(call), route_(route) {
    Stats& stats = call.instance.stats;
    const std::string_view path = call.exchange.request().path();
    if (const auto known = stats.paths.find(path); known != stats.paths.end()) {
      ++known->second;
    } else if (stats.paths.size() < Stats::max_paths) {
      stats.paths.emplace(path, 1);
    }
    if (!call.is_inference) return;
    ++stats.requests;
    stats.peak_in_flight = std::max(stats.peak_in_flight, ++stats.in_flight);
  }
  Accounting(const Accounting&) = delete;
  Accounting& operator=(const Accounting&) = delete;

  ~Accounting() {
    Instance& instance = call_.instance;
    if (call_.is_inference) {
      --instance.stats.in_flight;
      if (!call_.exchange.finished() && !call_.cut_by_fault) ++instance.stats.aborted;
    }
    if (call_.status == 0 || route_.traffic == Traffic::health ||
        route_.traffic == Traffic::metrics) {
      return;
    }
    RouteTotals& totals = instance.routes[route_.path];
    totals.method = route_.method;
    ++totals.by_status_class[call_.status / 100];
    totals.request_bytes += call_.exchange.request().content_length;
    totals.response_bytes += call_.bytes_written;
    totals.seconds.observe(to_seconds(now() - start_));
    instance.http_seconds.observe(to_seconds(now() - start_));
  }

 private:
  Call& call_;
  const Route& route_;
  Instant start_ = now();
};

// vLLM guards /v1 alone, so its control routes stay open.
bool is_authorized(const net::Head& request, const std::string& key) {
  if (key.empty() || !request.path().starts_with("/v1")) return true;
  const auto parts = cut(request.get("authorization"), " ");
  return parts && equals_ignoring_case(parts->first, "bearer") && parts->second == key;
}

Task<> dispatch(Call& call, const Route& route) {
  const net::Head& request = call.exchange.request();
  if (!is_authorized(request, call.instance.options.api_key)) {
    return call.respond(401, R"({"error":"Unauthorized"})");
  }
  if (route.serve == nullptr) return call.respond(404, R"({"detail":"Not Found"})");
  if (route.method != request.method) {
    return call.respond(405, R"({"detail":"Method Not Allowed"})");
  }
  return route.serve(call);
}

}  // namespace

Task<> serve_vllm(Instance& instance, net::Exchange& exchange) {
  const net::Head& request = exchange.request();
  const Route* found = std::ranges::find(vllm_routes, request.path(), &Route::path);
  const Route& route = found != std::end(vllm_routes) ? *found : no_route;
  Call call(instance, exchange);
  call.is_inference = route.traffic == Traffic::inference;
  const Accounting accounting(call, route);

  if (request.content_length <= max_request_body) {
    call.body.room(request.content_length + parser_padding);
  }
  if (const auto read = co_await exchange.read_body(call.body, max_request_body); !read) {
    if (read.error().cause == Cause::closed) co_return;
    const int status = read.error().cause == Cause::too_large ? 413 : 400;
    co_return co_await call.respond(status,
                                    error_body(status, "Bad Request", read.error().message));
  }
  if (instance.options.record && (call.is_inference || route.traffic == Traffic::other)) {
    instance.stats.last_request.emplace(request.copy(), std::string(call.body.text()));
  }

  call.fault = instance.faults.draw(route.traffic);
  if (call.fault_is_due(std::nullopt)) {
    if (!co_await call.survive_fault()) co_return;
  }
  co_await dispatch(call, route);
}

}  // namespace drover::sim
