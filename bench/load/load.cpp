#include "bench/load/load.h"

#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/signals.h"
#include "base/text.h"
#include "net/client.h"

namespace drover::load {
namespace {

constexpr Duration patience = 60s;
constexpr std::size_t largest_answer = 1U << 20U;
constexpr std::size_t max_samples = 1U << 24U;
constexpr std::size_t opening_at_once = 64;  // Far below any listen backlog.

// The loop's clock stands still within a turn, which is too coarse here.
Instant precise_now() { return std::chrono::steady_clock::now(); }

std::size_t number_after(std::string_view text, std::string_view key) {
  const auto parts = cut(text, key);
  if (!parts) return 0;
  const std::string_view rest = parts->second;
  return parse_number<std::size_t>(rest.substr(0, rest.find_first_of(",}"))).value_or(0);
}

// Reads a chat stream one event at a time.
class Events {
 public:
  explicit Events(net::Reply reply) : reply_(std::move(reply)) {}

  // Empty at the end of the body. The view lasts until the next call.
  Task<Result<std::string_view>> next(Instant deadline) {
    unread_.erase(0, std::exchange(handed_out_, 0));
    while (!unread_.contains("\n\n")) {
      if (unread_.size() > largest_answer) co_return fail("an event has no end");
      const auto piece = co_await reply_.read_piece(deadline);
      if (!piece) co_return piece;
      if (piece->empty()) co_return std::string_view(unread_);
      unread_ += *piece;
    }
    handed_out_ = unread_.find("\n\n") + 2;
    co_return std::string_view(unread_).substr(0, handed_out_);
  }

  Task<Result<>> expect(std::string_view part) {
    const auto event = co_await next(now() + patience);
    if (!event) co_return Failure(event.error());
    if (event->starts_with("data: ") && event->contains(part)) co_return {};
    co_return fail("expected an event with {}, and got {:?}", part, truncate(*event, 300));
  }

 private:
  net::Reply reply_;
  std::string unread_;
  std::size_t handed_out_ = 0;
};

class Load {
 public:
  explicit Load(const Plan& plan)
      : plan_(plan), chats_(plan.shape), client_({plan.target}, {.max_idle = plan.connections}) {}

  Task<Result<>> run() {
    const Instant end = precise_now() + plan_.duration;
    for (std::size_t i = 0; i < plan_.connections; ++i) {
      if (plan_.mode == Mode::requests) start(send_requests(end));
      if (plan_.mode == Mode::streams) start(read_stream(i));
      if (plan_.mode != Mode::hold) continue;
      start(hold_stream());
      while (outcome_ && i >= count_ + opening_at_once) co_await changed_.wait();
      if (!outcome_) break;
    }
    const std::size_t& done = plan_.mode == Mode::hold ? count_ : ended_;
    while (outcome_ && done < plan_.connections) co_await changed_.wait();
    if (!outcome_) co_return outcome_;
    if (plan_.mode != Mode::hold) co_return report();

    StopSignals signals;
    if (auto reported = report(); !reported) co_return reported;
    co_await race(signals.next(), until_failure());
    co_return outcome_;
  }

 private:
  void start(Task<Result<>> work) { workers_.spawn(watch(std::move(work))); }

  Task<> watch(Task<Result<>> work) {
    const Result<> result = co_await work;
    if (outcome_) outcome_ = result;
    ++ended_;
    changed_.notify_all();
  }

  Task<> until_failure() {
    while (outcome_) co_await changed_.wait();
  }

  Task<Result<net::Reply>> send() {
    const Chat chat = chats_.next();
    const auto parts = chat.parts();
    auto reply = co_await client_.send(parts, {.deadline = now() + patience});
    if (!reply || reply->head().status == 200) co_return reply;
    const auto body = co_await reply->read_all(largest_answer, now() + patience);
    co_return fail("status {}: {}", reply->head().status, truncate(body.value_or(""), 300));
  }

  // A token is four bytes of text, and escapes and JSON's own syntax are under a fifth of a body.
  bool is_right(std::string_view answer) const {
    return answer.ends_with('}') &&
           number_after(answer, R"("completion_tokens":)") == plan_.shape.tokens &&
           number_after(answer, R"("prompt_tokens":)") >= plan_.shape.bytes / 5;
  }

  Task<Result<>> send_requests(Instant end) {
    do {
      const Instant sent = precise_now();
      auto reply = co_await send();
      if (!reply) co_return Failure(reply.error());
      const auto body = co_await reply->read_all(largest_answer, now() + patience);
      if (!body) co_return Failure(body.error());
      if (!is_right(*body)) co_return fail("a wrong answer: {}", truncate(*body, 1000));
      sample(precise_now() - sent);
      ++count_;
    } while (now() < end);
    co_return {};
  }

  // Returns after the first token.
  Task<Result<Events>> open_stream() {
    auto reply = co_await send();
    if (!reply) co_return Failure(reply.error());
    Events events(std::move(*reply));
    for (const std::string_view part : {R"("role":"assistant")", R"("delta":{"content":")"}) {
      if (const auto seen = co_await events.expect(part); !seen) co_return Failure(seen.error());
    }
    co_return events;
  }

  Task<Result<>> read_stream(std::size_t index) {
    co_await sleep_for(1ms * static_cast<long>(index % 50));  // So that tokens come out of step.
    auto events = co_await open_stream();
    if (!events) co_return Failure(events.error());
    Instant previous = precise_now();
    for (std::size_t token = 1; token < plan_.shape.tokens; ++token) {
      if (auto seen = co_await events->expect(R"("delta":{"content":")"); !seen) co_return seen;
      const Instant arrived = precise_now();
      sample(arrived - std::exchange(previous, arrived));
    }
    if (auto seen = co_await events->expect("[DONE]"); !seen) co_return seen;
    const auto rest = co_await events->next(now() + patience);
    if (!rest) co_return Failure(rest.error());
    if (!rest->empty()) co_return fail("the stream went on after [DONE]");
    count_ += plan_.shape.tokens;
    co_return {};
  }

  Task<Result<>> hold_stream() {
    const Instant sent = precise_now();
    auto events = co_await open_stream();
    if (!events) co_return Failure(events.error());
    sample(precise_now() - sent);
    ++count_;
    changed_.notify_all();
    while (true) {
      const auto event = co_await events->next(never);
      if (!event) co_return wrap(event.error(), "a held stream broke");
      if (!event->ends_with("\n\n")) co_return fail("a held stream ended");
    }
  }

  void sample(Duration latency) {
    if (latencies_.size() < max_samples) latencies_.push_back(latency);
  }

  Result<> report() {
    std::ranges::sort(latencies_);
    const auto percentile = [&](std::size_t percent) {
      return to_seconds(latencies_.at(latencies_.size() * percent / 100)) * 1e6;
    };
    return write_all(STDOUT_FILENO,
                     fmt::format("{{\"count\":{},\"p50_us\":{:.1f},\"p99_us\":{:.1f}}}\n", count_,
                                 percentile(50), percentile(99)));
  }

  const Plan& plan_;
  Chats chats_;
  net::HttpClient client_;
  std::vector<Duration> latencies_;
  std::size_t count_ = 0;
  std::size_t ended_ = 0;
  Result<> outcome_;  // The first failure.
  Event changed_;
  TaskGroup workers_;
};

}  // namespace

Task<Result<>> run_load(Plan plan) {
  plan.shape.host = plan.target.text();
  plan.shape.stream = plan.mode != Mode::requests;
  Load load(plan);
  co_return co_await load.run();
}

}  // namespace drover::load
