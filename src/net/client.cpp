#include "net/client.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"

namespace drover::net {

// The newest is used first, so that a burst's extra connections age out.
class IdleConnections {
 public:
  explicit IdleConnections(const ClientOptions& options)
      : timeout_(options.idle_timeout), limit_(options.max_idle) {}

  std::unique_ptr<HttpConnection> take() {
    while (!kept_.empty()) {
      auto connection = std::move(kept_.back().connection);
      kept_.pop_back();
      if (connection->stream().is_quiet()) return connection;
    }
    return nullptr;
  }

  void keep(std::unique_ptr<HttpConnection> connection) {
    connection->release_buffer();
    kept_.push_back({std::move(connection), now() + timeout_});
    if (kept_.size() > limit_) kept_.erase(kept_.begin());
    if (sweeper_.empty()) sweeper_.spawn(sweep());
  }

 private:
  struct Kept {
    std::unique_ptr<HttpConnection> connection;
    Instant expiry;
  };

  Task<> sweep() {
    while (!kept_.empty()) {
      co_await sleep_until(kept_.front().expiry);
      std::erase_if(kept_, [](const Kept& each) { return each.expiry <= now(); });
    }
  }

  Duration timeout_;
  std::size_t limit_;
  std::vector<Kept>
      kept_;  // An empty deque would take 600 bytes, for each of thousands of engines.
  TaskGroup sweeper_;
};

namespace {

constexpr int max_interim_responses = 8;
constexpr Duration request_stall = 60s;

// True if the request went out whole. A server may answer and close before it has read a large one.
Task<Result<bool>> exchange_head(HttpConnection& connection,
                                 std::span<const std::string_view> parts, Instant deadline) {
  std::array<std::string_view, 4> unsent;
  ensure(parts.size() <= unsent.size(), "a request has at most 4 parts");
  std::ranges::copy(parts, unsent.begin());
  const auto sent = co_await connection.stream().write(std::span(unsent).first(parts.size()),
                                                       std::min(request_stall, deadline - now()));
  connection.stream().set_read_deadline(sent ? deadline : std::min(deadline, now() + 100ms));
  for (int i = 0; i < max_interim_responses; ++i) {
    const auto head = co_await connection.read_head(Head::Kind::response);
    if (!head) co_return Failure(sent ? head.error() : sent.error());
    if (connection.head().status >= 200) co_return sent.has_value();
  }
  co_return fail(Cause::malformed, "more than {} interim responses", max_interim_responses);
}

std::string head_of(const Request& request, const HostPort& address) {
  std::string head = fmt::format("{} {} HTTP/1.1\r\n", request.method, request.target);
  const bool has_host = std::ranges::any_of(request.headers, [](const auto& header) {
    return equals_ignoring_case(header.first, "host");
  });
  if (!has_host) append_header(head, "Host", address.text());
  for (const auto& [name, value] : request.headers) append_header(head, name, value);
  if (!request.body.empty() || (request.method != "GET" && request.method != "HEAD")) {
    append_header(head, "Content-Length", std::to_string(request.body.size()));
  }
  return head + "\r\n";
}

}  // namespace

Reply::~Reply() {
  if (connection_ && home_ && done() && head().keep_alive && !connection_->has_unread_input()) {
    home_->keep(std::move(connection_));
  }
}

Task<Result<std::string>> Reply::read_all(std::size_t limit, Instant deadline) {
  std::string body;
  while (!done()) {
    if (now() >= deadline) co_return fail(Cause::timeout, "read: timed out");
    const auto piece = co_await read_piece(deadline);
    if (!piece) co_return Failure(piece.error());
    if (body.size() + piece->size() > limit) {
      co_return fail(Cause::too_large, "the response exceeds {} bytes", limit);
    }
    body += *piece;
  }
  co_return body;
}

HttpClient::HttpClient(Origin origin, ClientOptions options)
    : origin_(std::move(origin)),
      connect_timeout_(options.connect_timeout),
      idle_(std::make_shared<IdleConnections>(options)) {}

Task<Result<Reply>> HttpClient::send(std::span<const std::string_view> parts, Sending sending) {
  std::unique_ptr<HttpConnection> connection = idle_->take();
  for (bool repeating = false;; repeating = true) {
    const bool reused = connection != nullptr;
    if (!reused) {
      auto dialed = co_await dial(origin_, std::min(connect_timeout_, sending.deadline - now()));
      if (!dialed) {
        // After a first copy went out, `unreachable` would wrongly say that nothing was sent.
        const Cause cause = dialed.error().cause == Cause::busy ? Cause::busy : Cause::unreachable;
        co_return fail(repeating ? Cause::closed : cause, "{}", dialed.error().message);
      }
      connection = std::move(*dialed);
    }
    const auto sent_whole = co_await exchange_head(*connection, parts, sending.deadline);
    if (sent_whole) {
      if (parts.front().starts_with("HEAD ")) connection->expect_no_body();
      co_return Reply(std::move(connection), *sent_whole ? idle_ : nullptr);
    }
    const bool was_stale = reused && sent_whole.error().cause == Cause::closed;
    if (!was_stale || !sending.repeatable) co_return Failure(sent_whole.error());
    connection.reset();
  }
}

Task<Result<Reply>> HttpClient::open(const Request& request, Duration timeout) {
  if (!std::ranges::all_of(request.target, [](char c) { return c > ' ' && c <= '~'; })) {
    co_return fail(Cause::malformed, "the path {:?} is not percent-encoded", request.target);
  }
  const std::string head = head_of(request, origin_.address);
  const std::array<std::string_view, 2> parts{head, request.body};
  const bool repeatable = request.method == "GET" || request.method == "HEAD";
  co_return co_await send(parts, {.deadline = now() + timeout, .repeatable = repeatable});
}

Task<Result<Fetched>> HttpClient::fetch(const Request& request, Duration timeout,
                                        std::size_t body_limit) {
  const Instant deadline = now() + timeout;
  auto reply = co_await open(request, timeout);
  if (!reply) co_return Failure(reply.error());
  auto body = co_await reply->read_all(body_limit, deadline);
  if (!body) co_return Failure(body.error());
  co_return Fetched{reply->head().copy(), std::move(*body)};
}

}  // namespace drover::net
