#include "picker/scheduling.h"

#include "engine/control_paths.h"

namespace drover::picker {
namespace {

// The request's model as the engine will see it, and how it ranks.
RequestLabels apply_rules(const routing::PoolRules& rules, const routing::Controls& controls,
                          std::string_view model, Worker& worker, Account& account) {
  RequestLabels labels{.model = model,
                       .target_model = model,
                       .tenant = controls.fairness_id,
                       .priority = controls.spare ? routing::spare_priority
                                                  : rules.priority_of(controls.objective, model)};
  if (model.empty()) return labels;
  if (const routing::Rewrite* rule = rules.rewrite_for(model)) {
    labels.rewrite = rule->name;
    labels.target_model = rule->choose(worker.random());
    if (!rule->watch.empty() && !controls.spare)
      account.watched.open(worker.shared().balancer->outcomes(), rule->watch, labels.target_model);
  } else if (!controls.model_rewrite.empty()) {
    labels.target_model = controls.model_rewrite;
  }
  return labels;
}

std::optional<std::vector<std::string_view>> subset_of(const Inbound& inbound,
                                                       const Options& options) {
  if (options.conformance) {
    const std::string_view chosen = inbound.header("test-epp-endpoint-selection");
    if (!chosen.empty()) return split(chosen, ',');
  }
  return options.subset_filter ? read_subset(inbound.subset_hint()) : std::nullopt;
}

QueueOutcome outcome_of(const routing::Admission& admission) {
  if (admission) return QueueOutcome::dispatched;
  switch (admission.error()) {
    case routing::Denial::queue_full:
      return QueueOutcome::full;
    case routing::Denial::expired:
      return QueueOutcome::expired;
    case routing::Denial::no_endpoints:
      return QueueOutcome::no_endpoints;
    default:  // It had its turn, and the pick failed.
      return QueueOutcome::dispatched;
  }
}

// Awaits an admission, and keeps the errand's record of it.
class Turn {
 public:
  Turn(Task<routing::Admission> admit, const Errand& errand, bool queueing)
      : admit_(std::move(admit)), errand_(&errand), queueing_(queueing) {}

  bool await_ready() const { return false; }

  bool await_suspend(std::coroutine_handle<> caller) {
    const Instant start = queueing_ ? Instant::clock::now() : Instant();
    errand_->waiting = admit_.await_suspend(caller);
    if (queueing_) errand_->account.enter_queue(Instant::clock::now() - start);
    return errand_->waiting;
  }

  routing::Admission await_resume() {
    errand_->waiting = false;
    routing::Admission admission = admit_.await_resume();
    errand_->account.leave_queue(outcome_of(admission));
    return admission;
  }

 private:
  Task<routing::Admission> admit_;
  const Errand* errand_;
  bool queueing_;
};

// Finds a request's route in whichever table is the newest.
struct RouteFinder {
  std::shared_ptr<const routing::Route> route() const {
    const routing::PoolRoutes* found = worker.find_pool(pool);
    if (found == nullptr) return nullptr;
    return found->route_for(model, worker.options().by_model);
  }

  Duration patience(const routing::Route& latest) const {
    if (const auto to_wake = latest.wake_patience()) return *to_wake;
    if (const auto for_adapter = latest.adapter_patience()) return *for_adapter;
    const routing::FlowOptions& flow = worker.shared().balancer->flow();
    return flow.patience_for_endpoint().value_or(worker.options().hold_timeout);
  }

  routing::RouteSource source() const {
    return {worker.replaced, [this] { return route(); },
            [this](const routing::Route& latest) { return patience(latest); }};
  }

  Worker& worker;
  std::string_view pool;
  std::string_view model;
};

bool may_sleep(routing::Balancer& balancer, routing::Endpoint& endpoint) {
  return balancer.with_state(endpoint, [](const auto& state) { return state.facts.may_sleep; });
}

bool has_sleepers(routing::Balancer& balancer, const routing::Route& pool) {
  return pool.standby || std::ranges::any_of(pool.endpoints, [&](const auto& endpoint) {
           return may_sleep(balancer, *endpoint);
         });
}

// "" if the client's own will do.
std::string name_to_send(const routing::Assignment& assignment, std::string_view target,
                         std::string_view asked) {
  std::string_view sent = assignment.directions().model;
  if (sent.empty()) sent = target;
  return std::string(sent == asked ? "" : sent);
}

std::unexpected<Refusal> not_for_clients() {
  return std::unexpected(Refusal::bad_request("this route controls the engine", 403));
}

std::unexpected<Refusal> no_such_pool(std::string_view pool) {
  return std::unexpected(Refusal::unavailable(
      fmt::format("the pool {:?} does not exist", truncate(pool, 320)), "rejected-no-endpoints"));
}

}  // namespace

Task<std::expected<Decision, Refusal>> schedule(Worker& worker, Errand errand) {
  const Options& options = worker.options();
  routing::Balancer& balancer = *worker.shared().balancer;
  const Inbound& inbound = *errand.inbound;
  const std::string_view body = inbound.body();

  const routing::Api* api = routing::api_for(inbound.path());
  routing::Parsed parsed;
  if (api != nullptr && errand.view >= BodyView::start) {
    if (body.size() <= routing::largest_inline_parse) {
      parsed = routing::parse_request(*api, body);
    } else {
      parsed = co_await routing::parse_elsewhere(*api, body, errand.inbound);
    }
    if (!parsed && errand.view == BodyView::start) parsed = routing::Request();
    if (!parsed) co_return std::unexpected(Refusal::bad_request(parsed.error().message));
  } else if (!body.empty() && !options.passthrough && !options.conformance) {
    co_return std::unexpected(Refusal::bad_request(
        fmt::format("no parser knows the path {:?}", truncate(inbound.path(), 200))));
  }
  const routing::Request& request = *parsed;

  const routing::PoolRoutes* found = worker.find_pool(errand.pool);
  if (found == nullptr) co_return no_such_pool(errand.pool);
  auto pool = found->any;  // The labels point into its rules.
  const bool is_control = api == nullptr && engine::is_control_path(inbound.path());
  if (is_control && has_sleepers(balancer, *pool)) co_return not_for_clients();
  const routing::Controls controls = routing::read_controls(inbound.headers());
  RequestLabels labels =
      apply_rules(pool->traits->rules, controls, request.model, worker, errand.account);
  labels.pool = worker.shared().pool_label(errand.pool);
  const RouteFinder finder{worker, errand.pool, labels.target_model};
  auto route = finder.route();

  auto subset = subset_of(inbound, options);
  if (subset) std::ranges::sort(*subset);
  routing::Query query{.prompt = &request.prompt,
                       .model = labels.target_model,
                       .headers = inbound.headers(),
                       .subset = subset,
                       .only_if_cached = controls.only_if_cached,
                       .priority = labels.priority,
                       .spare = controls.spare,
                       .tenant = controls.fairness_id,
                       .bytes = body.size(),
                       .ttft_target = controls.ttft_target,
                       .streamed = request.streamed && errand.first_byte_shows};
  if (errand.view == BodyView::absent) {
    query.spare = false;  // It cannot wait here.
    routing::Admission picked = balancer.pick(*route, query);
    if (!picked) co_return std::unexpected(Refusal::of(picked.error()));
    co_return Decision{std::move(*picked), std::move(pool), std::move(*parsed)};
  }

  errand.account.open(labels, body.size());
  std::optional<routing::TokenPrompt> tokens;
  if (worker.tokenizer() != nullptr && !request.model.empty()) {
    const discovery::Tokenizer::Subject subject{
        *route,           *api, body, request, labels.target_model, inbound.header("authorization"),
        inbound.headers()};
    tokens = co_await worker.tokenizer()->tokenize(subject);
    if (tokens) query.tokens = &*tokens;
    route = finder.route();
    if (!route) co_return no_such_pool(errand.pool);
  }

  const routing::RouteSource source = finder.source();
  routing::Admission admission = co_await Turn(balancer.admit(std::move(route), query, source),
                                               errand, balancer.flow().queueing);
  if (!admission) {
    errand.account.not_picked();
    co_return std::unexpected(Refusal::of(admission.error()));
  }
  if (is_control && may_sleep(balancer, *admission->endpoint())) {  // It came during the wait.
    errand.account.not_picked();
    co_return not_for_clients();
  }
  errand.account.picked(*admission, request.prompt.tokens());
  std::string rewritten = name_to_send(*admission, labels.target_model, request.model);
  co_return Decision{std::move(*admission), std::move(pool), std::move(*parsed),
                     std::move(rewritten)};
}

}  // namespace drover::picker
