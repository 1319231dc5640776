#include "agents/driver/waiting.h"

#include <algorithm>

#include "base/text.h"
#include "kube/json_text.h"

namespace drover::driver {
namespace {

constexpr Duration longest_retry_after = 1min;
// A gateway may be a moment behind a new model, and an engine that restarts reloads its adapters.
constexpr Duration unknown_at_first = 3s;
constexpr Duration unknown_later = 2min;
constexpr int max_timeouts = 3;
constexpr std::size_t max_complaint_bytes = 400;

std::string error_code_in(std::string_view body) {
  return std::string(kube::string_at(kube::parse_json(body).value_or(nullptr), "/error/code"));
}

std::string refusal_text(const net::Fetched& answer) {
  return fmt::format("it answered {} ({})", answer.head.status, complaint_in(answer.body));
}

}  // namespace

std::string complaint_in(std::string_view body) {
  const boost::json::value parsed = kube::parse_json(body).value_or(nullptr);
  for (const std::string_view pointer : {"/error/message", "/error", "/message", "/detail"}) {
    if (const auto text = kube::string_at(parsed, pointer); !text.empty()) {
      body = text;
      break;
    }
  }
  std::string line = valid_utf8(truncate(trim(body), max_complaint_bytes));
  std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return line.empty() ? "no reason given" : line;
}

Duration Waiting::troubled_for(Instant time) {
  if (!trouble_began_) trouble_began_ = time;
  return time - *trouble_began_;
}

Result<std::optional<Waiting::Pause>> Waiting::after(const Result<net::Fetched>& outcome,
                                                     History history, Instant time) {
  const int status = outcome ? outcome->head.status : 0;
  if (status != 404) unknown_since_.reset();
  if (!outcome) return after_silence(outcome.error(), history, time);
  timeouts_ = 0;
  if (status == 429 || (status >= 502 && status <= 504)) return after_refusal(*outcome, time);
  if (status == 401 || status == 403) {
    return fail("{}; check OPENAI_API_KEY in pod.container.env", refusal_text(*outcome));
  }
  if (status >= 300 && status < 400) {
    const std::string_view place = outcome->head.get("location");
    return fail("it redirects to {}; make that the base_url", place.substr(0, place.find('?')));
  }
  if (status != 404) return std::nullopt;
  if (!unknown_since_) unknown_since_ = time;
  // An engine that has just come up may not have its adapters yet.
  const bool was_up_or_down = history.succeeded || trouble_began_.has_value();
  if (time - *unknown_since_ >= (was_up_or_down ? unknown_later : unknown_at_first) ||
      time - start_ >= patience_.full) {
    return fail(Cause::not_found, "{}; check the arguments model and base_url",
                refusal_text(*outcome));
  }
  return Pause{pauses_.next(), "WaitingForModel",
               fmt::format("waiting for the model: {}", refusal_text(*outcome))};
}

Result<std::optional<Waiting::Pause>> Waiting::after_silence(const Error& error, History history,
                                                             Instant time) {
  if (error.cause == Cause::too_large) return Failure(error);
  if (error.cause == Cause::timeout) return after_timeout(history, time);
  if (!history.answered && error.message.contains("certificate")) {
    return fail("{}; give its authority in REQUESTS_CA_BUNDLE, or set verify_certificate=false",
                error.message);
  }
  const Duration limit = history.answered ? patience_.outage : patience_.first_contact;
  if (troubled_for(time) >= limit) {
    return fail(Cause::unreachable, "it was unreachable for {}: {}", format_duration(limit),
                error.message);
  }
  return Pause{pauses_.next(), "WaitingForModel",
               fmt::format("waiting for the model's server: {}", error.message)};
}

// A connection that could not be made is `unreachable`, so this server took the request.
Result<std::optional<Waiting::Pause>> Waiting::after_timeout(History history, Instant time) {
  trouble_began_.reset();
  if (history.is_gateway && time - start_ >= patience_.full) {
    return fail(Cause::timeout, "the gateway had no room for {}", format_duration(patience_.full));
  }
  if (!history.is_gateway && ++timeouts_ >= max_timeouts) {
    return fail(Cause::timeout, "a request timed out {} times; raise the model argument timeout",
                max_timeouts);
  }
  return Pause{pauses_.next(), "WaitingForModel", "waiting for the model: a request timed out"};
}

Result<std::optional<Waiting::Pause>> Waiting::after_refusal(const net::Fetched& answer,
                                                             Instant time) {
  const std::string code = error_code_in(answer.body);
  const bool full = answer.head.status == 429;
  // OpenAI's word for an account without credit, which no wait mends.
  if (code == "insufficient_quota") return fail("{}", refusal_text(answer));
  if (full) trouble_began_.reset();
  const Duration limit = full ? patience_.full : patience_.outage;
  if ((full ? time - start_ : troubled_for(time)) >= limit) {
    return fail(Cause::timeout, "for {} {}", format_duration(limit), refusal_text(answer));
  }
  // The gateway queues it again, and so does the waiting.
  if (code == "evicted") return Pause{.length = 10ms};
  const Duration asked =
      std::chrono::seconds(parse_number<std::uint32_t>(answer.head.get("retry-after")).value_or(0));
  const Duration length = std::max(pauses_.next(), std::min(asked, longest_retry_after));
  if (full) return Pause{length, "WaitingForCapacity", "waiting for spare capacity"};
  return Pause{length, "WaitingForModel",
               fmt::format("waiting for the model: {}", refusal_text(answer))};
}

}  // namespace drover::driver
