#include "replay/player.h"

#include <algorithm>

#include <boost/json.hpp>

namespace drover::replay {

Player::Player(const Trace& trace, std::span<Target> targets, PlayOptions options)
    : trace_(trace),
      targets_(targets),
      options_(std::move(options)),
      body_start_(fmt::format(
          R"({{"model":{},"stream":true,"stream_options":{{"include_usage":true}},{}{})",
          boost::json::serialize(std::string_view(options_.model)),
          options_.ignore_eos ? R"("ignore_eos":true,)" : "",
          options_.chat ? R"("messages":[{"role":"user","content":")" : R"("prompt":")")) {
  outcomes_.reserve(trace.requests.size());
}

Task<> Player::play() {
  TaskGroup open;
  start_ = std::chrono::steady_clock::now();
  Instant held_until = start_;
  for (const TraceRequest& request : trace_.requests) {
    const Instant due = start_ + request.arrival;
    if (due > now()) co_await sleep_until(due);
    while (outcomes_.size() - ended_ >= options_.max_open) {
      co_await one_ended_.wait();
      held_until = now();
    }
    outcomes_.push_back({.was_held = due < held_until});
    open.spawn(play_one(outcomes_.size() - 1));
  }
  co_await open.join();
}

Task<> Player::play_one(std::size_t index) {
  const TraceRequest& request = trace_.requests[index];
  Target& target = targets_[index % targets_.size()];
  const std::string_view route = options_.chat ? "/chat/completions" : "/completions";
  co_await target.ask(route, body_of(request), start_ + request.arrival, outcomes_[index]);
  ++ended_;
  if (outcomes_[index].problem) ++failed_;
  one_ended_.notify_all();
}

std::string Player::body_of(const TraceRequest& request) const {
  const std::string end =
      fmt::format(R"("{},"max_tokens":{}}})", options_.chat ? "}]" : "", request.output_tokens);
  std::string body;
  body.reserve(body_start_.size() + request.input_tokens * bytes_per_token + end.size());
  body += body_start_;
  append_prompt(body, request, trace_.block_tokens);
  body += end;
  return body;
}

Progress Player::progress() const {
  const Duration elapsed = std::max(now() - start_, Duration());
  return {.total = trace_.requests.size(),
          .sent = outcomes_.size(),
          .ended = ended_,
          .failed = failed_,
          .elapsed = elapsed,
          .until_last_send = std::max(trace_.requests.back().arrival - elapsed, Duration())};
}

}  // namespace drover::replay
