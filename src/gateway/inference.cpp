#include "gateway/inference.h"

#include <array>
#include <optional>
#include <vector>

#include <boost/json/serialize.hpp>

#include "base/log.h"
#include "gateway/assign.h"
#include "gateway/relay.h"
#include "routing/trace_context.h"

namespace drover::gateway {
namespace {

// A request may be what crashes engines, so few get to see it. Failed connections cost only time.
constexpr int most_deliveries = 3;
constexpr int most_attempts = 8;
constexpr int most_evictions = 64;
constexpr Duration pause_for_reload = 300ms;

Refusal body_refusal(const Error& error, const Options& options) {
  switch (error.cause) {
    case Cause::too_large:
      return {413, "body_too_large", error.message};
    case Cause::timeout:
      return {408, "request_timeout",
              fmt::format("the body stalled for {} or came too slowly",
                          format_duration(options.client.read))};
    case Cause::busy:
      return {503, "overloaded", error.message};
    default:
      return {400, "invalid_http", "the body could not be read: " + error.message};
  }
}

Task<OrRefusal<>> read_request(Call& call, const std::shared_ptr<Pending>& pending) {
  const Options& options = call.worker.shared().options;
  const std::string_view encoding = call.exchange.request().get("content-encoding");
  if (!encoding.empty() && !equals_ignoring_case(encoding, "identity")) {
    co_return refuse(415, "unsupported_encoding", "send the body without a Content-Encoding");
  }
  if (const auto read = co_await call.exchange.read_body(pending->body, options.max_body); !read) {
    co_return std::unexpected(body_refusal(read.error(), options));
  }
  routing::Parsed parsed;
  if (pending->body.size() <= routing::largest_inline_parse) {
    parsed = routing::parse_request(*call.api, pending->body.text());
  } else {
    parsed = co_await routing::parse_elsewhere(*call.api, pending->body.text(), pending);
  }
  if (!parsed)
    co_return refuse(400, parsed.error().code, parsed.error().message, parsed.error().field);
  pending->request = std::move(*parsed);
  if (call.api == &tokenize_api)
    pending->request.prompt = routing::Prompt();  // Nothing is computed or cached.
  co_return {};
}

// As far as the first byte of the body. vLLM sends its headers before it has begun the work, so
// keeping them back until then lets a failure during prefill be retried.
Task<Result<Answer>> attempt(Call& call, const Pending& pending,
                             const routing::Directions& directions) {
  const Options& options = call.worker.shared().options;
  const routing::Request& request = pending.request;
  const std::string_view body = pending.body.text();

  // An engine knows nothing of namespaces, so a full name is replaced, and no other byte.
  std::array<std::string_view, 4> parts{"", body};
  std::string engine_name;
  const std::string& model = directions.model.empty() ? call.route->model.id : directions.model;
  if (!directions.model.empty()) call.rename_to = request.model;
  if (request.model != model) {
    engine_name = boost::json::serialize(model);
    parts = {"", body.substr(0, request.model_begin), engine_name, body.substr(request.model_end)};
  }
  const std::string head = engine_request_head(
      call.exchange.request(), {.path = call.api->path,
                                .host = call.endpoint->address(),
                                .request_id = call.id.text(),
                                .body_size = parts[1].size() + parts[2].size() + parts[3].size(),
                                .hide_client_key = call.grant != nullptr,
                                .engine_key = options.engine_key,
                                .uncompressed = !call.rename_to.empty(),
                                .directions = &directions});
  parts[0] = head;

  const Instant deadline = now() + options.engine_timeout;
  const auto client = call.worker.client_for(call.endpoint);
  auto reply = co_await client->send(std::span(parts).first(engine_name.empty() ? 2 : 4),
                                     {.deadline = deadline, .repeatable = true});
  if (!reply) co_return Failure(reply.error());
  const auto first = co_await reply->read_piece(deadline);
  if (!first) co_return Failure(first.error());
  co_return Answer{std::move(*reply), *first};
}

// Keeps the endpoint's record, and says whether another might do better.
bool should_retry(const Call& call, Pending& pending, const Result<Answer>& answer) {
  routing::Endpoint& endpoint = *call.endpoint;
  const Cause cause = answer ? Cause::other : answer.error().cause;
  pending.last_vanished = cause == Cause::unreachable || cause == Cause::closed;
  if (!answer) {
    if (cause == Cause::unreachable) endpoint.eject();
    if (cause != Cause::busy) endpoint.note_failure();  // `busy` is our own shortage.
    return true;
  }
  switch (answer->reply.head().status) {
    case 404:  // It has dropped the model since it listed it.
    case 429:  // Its queue is full.
      return true;
    case 500:
      pending.suspects.push_back(call.endpoint);
      return true;
    case 502:
    case 503:
    case 504:
      endpoint.note_failure();
      return true;
    default:
      for (const auto& suspect : pending.suspects) suspect->note_failure();
      return false;
  }
}

void note_retry(Call& call, const Result<Answer>& answer) {
  const std::string problem =
      answer ? fmt::format("status {}", answer->reply.head().status) : answer.error().message;
  log::warn("retrying on another endpoint",
            {{"id", call.id.text()},
             {"trace_id", routing::trace_id_in(call.exchange.request().headers)},
             {"endpoint", call.endpoint->address()},
             {"error", problem}});
  call.metrics().retries.Increment();
  if (call.explanation) call.explanation->note_failure(*call.endpoint, problem);
}

Refusal engine_refusal(const Call& call, const Error& error) {
  const std::string message = fmt::format("no endpoint of `{}` answered ({} tried): {}",
                                          call.route->public_name(), call.attempts, error.message);
  if (error.cause == Cause::timeout) return {504, "engine_timeout", message};
  if (error.cause == Cause::busy) return {503, "overloaded", message};
  return {502, "engine_unavailable", message};
}

// An engine that restarted has lost its adapters, and the controller needs a moment to notice.
bool may_be_reloaded(const Call& call, const Pending& pending, const Result<Answer>& answer) {
  if (!call.route->adapter_patience()) return false;
  return pending.last_vanished || (answer && answer->reply.head().status == 404 &&
                                   answer->first_piece.contains("does not exist"));
}

Task<OrRefusal<routing::Assignment>> reassign(Call& call, Pending& pending, bool reloading) {
  auto next = co_await assign(call, pending);
  if (next || !reloading || call.route->endpoints.empty()) co_return std::move(next);
  co_await sleep_for(pause_for_reload);
  pending.tried.clear();
  co_return co_await assign(call, pending);
}

Refusal evicted_refusal() {
  return {429, "evicted", "the request was ended for one of higher priority"};
}

Task<> keep_answer(Task<Result<Answer>> asking, std::optional<Result<Answer>>& answer) {
  answer.emplace(co_await asking);
}

// A spare request that is evicted before its first byte waits for room again, unseen by its client.
// If it gets none, it is left with no assignment and a refusal.
Task<Result<Answer>> attempt_as_spare(Call& call, Pending& pending,
                                      std::optional<routing::Assignment>& assignment) {
  for (int evictions = 1; assignment; ++evictions) {
    std::optional<Result<Answer>> answer;
    co_await race(keep_answer(attempt(call, pending, assignment->directions()), answer),
                  assignment->evicted());
    if (answer) co_return std::move(*answer);
    call.metrics().spare_evictions.Increment();
    assignment.reset();
    pending.tried.clear();
    pending.refusal = evicted_refusal();
    if (evictions == most_evictions) break;
    auto next = co_await assign(call, pending);
    if (next) {
      call.endpoint = assignment.emplace(std::move(*next)).endpoint();
    } else {
      pending.refusal = std::move(next).error();
    }
  }
  co_return fail("it was evicted");
}

void begin_attempt(Call& call, const Pending& pending, const routing::Assignment& assignment) {
  call.endpoint = assignment.endpoint();
  ++call.attempts;
  call.metrics().prompt_tokens.Increment(pending.request.prompt.tokens());
  call.metrics().cached_tokens.Increment(assignment.cached_tokens());
  if (assignment.evictable() && !call.spare) call.stop_when(assignment.evicted());
}

struct Dispatched {
  routing::Assignment assignment;
  Answer answer;
};

Task<OrRefusal<Dispatched>> dispatch(Call& call) {
  const auto pending = std::make_shared<Pending>(call.worker.shared().budget);
  if (auto read = co_await read_request(call, pending); !read)
    co_return std::unexpected(read.error());
  if (auto bound = co_await bind_route(call, *pending); !bound)
    co_return std::unexpected(bound.error());
  auto first = co_await assign(call, *pending);
  if (!first) co_return std::unexpected(std::move(first).error());

  std::optional<routing::Assignment> assignment(std::move(*first));
  for (int deliveries = 0;;) {
    begin_attempt(call, *pending, *assignment);
    Result<Answer> answer =
        co_await (call.spare ? attempt_as_spare(call, *pending, assignment)
                             : attempt(call, *pending, assignment->directions()));
    if (!assignment) co_return std::unexpected(std::move(pending->refusal));
    assignment->first_byte(answer && answer->reply.head().status == 200);
    const bool retry = should_retry(call, *pending, answer);
    const bool reloading = retry && may_be_reloaded(call, *pending, answer);
    if (answer ? !reloading : answer.error().cause != Cause::unreachable) ++deliveries;

    if (retry && deliveries < most_deliveries && call.attempts < most_attempts) {
      pending->tried.push_back(call.endpoint);
      if (reloading) assignment.reset();  // Or it would hold up a drain there.
      auto next = co_await reassign(call, *pending, reloading);
      if (next) {
        note_retry(call, answer);
        assignment.emplace(std::move(*next));
        continue;
      }
      if (reloading) co_return std::unexpected(std::move(next).error());
    }
    // With nowhere else to go, the engine's own error says more than ours could.
    if (!answer) co_return std::unexpected(engine_refusal(call, answer.error()));
    co_return Dispatched{std::move(*assignment), std::move(*answer)};
  }
}

Task<> note_eviction(Call& call, Task<> evicted) {
  co_await evicted;
  call.metrics().spare_evictions.Increment();
  call.status = evicted_refusal().status;
  call.problem = evicted_refusal().message;
}

// Only a stream is still in the engine's way once it has begun.
Task<> relay_as_spare(Call& call, Dispatched& dispatched) {
  const auto& [assignment, answer] = dispatched;
  Task<> relayed = relay(call, dispatched.answer, assignment.directions().response_headers);
  if (!answer.reply.head().get("content-type").starts_with("text/event-stream")) return relayed;
  return race(std::move(relayed), note_eviction(call, assignment.evicted()));
}

Task<OrRefusal<>> dispatch_and_relay(Call& call) {
  auto dispatched = co_await dispatch(call);
  if (!dispatched) co_return std::unexpected(std::move(dispatched).error());
  call.responding = true;
  if (call.spare) {
    co_await relay_as_spare(call, *dispatched);
    co_return {};
  }
  call.metrics().first_byte.Observe(to_seconds(now() - call.start));
  co_await relay(call, dispatched->answer, dispatched->assignment.directions().response_headers);
  co_return {};
}

Task<> keep_outcome(Call& call, std::optional<OrRefusal<>>& outcome) {
  outcome = co_await dispatch_and_relay(call);
}

Task<OrRefusal<>> serve_until_evicted(Call& call) {
  std::optional<OrRefusal<>> outcome;
  co_await race(keep_outcome(call, outcome), call.stopped());
  if (outcome) co_return std::move(*outcome);
  const Refusal evicted = evicted_refusal();
  if (!call.responding) co_return std::unexpected(evicted);
  call.status = evicted.status;
  call.problem = evicted.message;
  co_return {};
}

}  // namespace

Task<OrRefusal<>> serve_inference(Call& call) {
  return call.worker.shared().balancer->flow().eviction ? serve_until_evicted(call)
                                                        : dispatch_and_relay(call);
}

}  // namespace drover::gateway
