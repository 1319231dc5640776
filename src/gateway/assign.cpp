#include "gateway/assign.h"

#include <algorithm>

#include "gateway/model_list.h"

namespace drover::gateway {
namespace {

using routing::priority_header;

// A client may always lower its priority. Only its key can let it name a higher one.
OrRefusal<std::int32_t> priority_of(const Call& call, std::int32_t by_rules) {
  const std::string_view header = call.exchange.request().get(priority_header);
  const auto asked = header.empty() ? by_rules : parse_number<std::int32_t>(header);
  if (!asked) {
    return refuse(400, "invalid_priority",
                  fmt::format("{} must be `lowest` or a whole number of 32 bits", priority_header));
  }
  return std::min(*asked, call.grant ? call.grant->max_priority.value_or(by_rules) : by_rules);
}

// A rewrite stays within its namespace, so a key that may use the name may use the target.
OrRefusal<std::shared_ptr<const routing::Route>> target_of(const Call& call,
                                                           const routing::Route& named,
                                                           const std::string& target) {
  const auto& routes = call.worker.table().by_name;
  const auto found = routes.find(routing::full_name_of(named.ns, target));
  if (found != routes.end()) return found->second;
  return refuse(503, "no_endpoints",
                fmt::format("the model `{}` is rewritten to `{}`, which no endpoint serves",
                            named.public_name(), target));
}

// How long to wait for an endpoint, given that none is left to try.
Duration patience_for(const routing::Route& route, const Pending& pending, const Shared& shared) {
  const Options& options = shared.options;
  const Duration briefly = std::min(options.replacement_timeout, options.hold_timeout);
  if (const auto to_wake = route.wake_patience()) return *to_wake;
  if (pending.tried.empty() || route.endpoints.empty()) {
    if (route.adapter) return route.adapter_patience().value_or(briefly);
    if (const auto configured = shared.balancer->flow().patience_for_endpoint()) return *configured;
    // Endpoints that are there and cannot be used are drained, which is meant to be brief.
    return route.endpoints_coming || !route.endpoints.empty() ? options.hold_timeout : briefly;
  }
  if (route.adapter) return 0s;  // The same ones get another try instead.
  // A pod's process can be gone a moment before we hear of it from the API server.
  return pending.last_vanished && !route.ns.empty() ? briefly : Duration();
}

Refusal refusal_for(routing::Denial denial, const Call& call, std::string_view model) {
  const auto about = [&](std::string_view what) {
    return fmt::format("the model `{}` {}", model, what);
  };
  switch (denial) {
    case routing::Denial::not_cached:
      return {412, "not_cached", about("has no endpoint to offer that has the prompt cached")};
    case routing::Denial::shed:
      return {429, "saturated", about("is too busy for requests of negative priority")};
    case routing::Denial::filtered_out:
      return {429, "saturated", about("has no endpoint that passes the configured filters")};
    case routing::Denial::expired:
      return {429, "queue_timeout", about("stayed busy for as long as a request may wait")};
    case routing::Denial::queue_full:
      if (call.spare || call.worker.shared().balancer->flow().queueing)
        return {429, "queue_full", about("has too many requests waiting")};
      break;
    case routing::Denial::no_endpoints:
      break;
  }
  if (call.route->wake_patience()) {
    std::string_view why = "did not wake in time; the status of its Playground says why";
    if (denial == routing::Denial::queue_full) why = "is waking, and has too many requests waiting";
    if (!call.worker.table().by_name.contains(call.route->full_name))
      why = "was removed, or its engine lists another name; see GET /v1/models";
    return {503, "no_endpoints", about(why)};
  }
  if (const auto& adapter = call.route->adapter) {
    return {503, "no_endpoints",
            about(adapter->failure.empty()
                      ? "is an adapter that was not loaded in time"
                      : fmt::format("is an adapter that cannot be loaded: {}", adapter->failure))};
  }
  return {503, "no_endpoints",
          about(call.route->endpoints_coming ? "has no ready endpoint; a pod is starting"
                                             : "has no ready endpoint")};
}

Task<> tokenize(Call& call, Pending& pending, discovery::Tokenizer& tokenizer) {
  const std::string& engine_key = call.worker.shared().options.engine_key;
  std::string authorization(call.grant ? "" : call.exchange.request().get("authorization"));
  if (!engine_key.empty()) authorization = "Bearer " + engine_key;
  const discovery::Tokenizer::Subject subject{
      *call.route,         *call.api,     pending.body.text(),  pending.request,
      pending.query.model, authorization, pending.query.headers};
  pending.tokens = co_await tokenizer.tokenize(subject);
  if (pending.tokens) pending.query.tokens = &*pending.tokens;
}

}  // namespace

Task<OrRefusal<>> bind_route(Call& call, Pending& pending) {
  const routing::Request& request = pending.request;
  auto route = find_route(call, request.model);
  while (!route) {
    if (!co_await call.hold_for_discovery()) co_return std::unexpected(std::move(route).error());
    route = find_route(call, request.model);
  }
  const std::shared_ptr<const routing::Route> named = call.route = std::move(*route);
  const auto& headers = call.exchange.request().headers;
  const routing::Controls controls = routing::read_controls(headers);
  call.spare = controls.spare;
  call.explanation =
      Explanation::if_asked(call.exchange.request(), call.worker.shared().options.explain_key);
  const routing::PoolRules& rules = named->traits->rules;
  const auto priority =
      call.spare ? routing::spare_priority
                 : priority_of(call, rules.priority_of(controls.objective, named->model.id));
  if (!priority) co_return std::unexpected(priority.error());
  if (const routing::Rewrite* rewrite = rules.rewrite_for(named->model.id)) {
    const std::string& target = rewrite->choose(call.worker.random());
    if (call.explanation) call.explanation->note_rewrite(rewrite->name, named->full_name);
    if (!rewrite->watch.empty() && !call.spare)
      call.outcome.open(call.worker.shared().balancer->outcomes(), rewrite->watch, target);
    while (!(route = target_of(call, *named, target))) {
      if (!co_await call.hold_for_discovery()) co_return std::unexpected(std::move(route).error());
    }
    call.route = std::move(*route);
    if (target != named->model.id) call.rename_to = request.model;
  }

  pending.model = call.route->model.id;
  // A key is a tenant, so that its holder cannot get more turns by naming more tenants.
  pending.query = {.prompt = &request.prompt,
                   .model = pending.model,
                   .headers = headers,
                   .only_if_cached = controls.only_if_cached,
                   .priority = *priority,
                   .spare = call.spare,
                   .tenant = call.grant ? call.grant->name : controls.fairness_id,
                   .bytes = pending.body.size(),
                   .ttft_target = controls.ttft_target,
                   .streamed = request.streamed,
                   .explain = call.explanation != nullptr};
  if (auto& tokenizer = call.worker.tokenizer()) co_await tokenize(call, pending, *tokenizer);
  co_return {};
}

Task<OrRefusal<routing::Assignment>> assign(Call& call, Pending& pending) {
  const Shared& shared = call.worker.shared();
  std::optional<HeldRequest> held;
  // By its full name: a retry must not follow a bare name to another namespace.
  const auto find = [&call]() -> std::shared_ptr<const routing::Route> {
    const auto& routes = call.worker.table().by_name;
    const auto found = routes.find(call.route->full_name);
    return found == routes.end() ? nullptr : call.route = found->second;
  };
  const routing::RouteSource source{
      call.worker.replaced, find,
      [&](const routing::Route& route) { return patience_for(route, pending, shared); },
      [&] {
        held.emplace(call.worker.shared().metrics.held_requests);
        if (call.explanation) call.explanation->note_wait(*call.route);
      }};

  pending.query.tried = pending.tried;
  // A first attempt has just found its route, unless it was tokenized since.
  auto route = call.attempts == 0 && !call.worker.tokenizer() ? call.route : find();
  if (!route) {
    co_return std::unexpected(
        refusal_for(routing::Denial::no_endpoints, call, pending.request.model));
  }
  auto outcome = co_await shared.balancer->admit(std::move(route), pending.query, source);
  if (!outcome)
    co_return std::unexpected(refusal_for(outcome.error(), call, pending.request.model));
  if (held && !call.spare) call.metrics().queued.Observe(to_seconds(outcome->queued()));
  if (call.explanation) call.explanation->note_pick(*outcome, pending.request.prompt.tokens());
  co_return std::move(*outcome);
}

}  // namespace drover::gateway
