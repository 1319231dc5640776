#include "replay/target.h"

#include <algorithm>
#include <array>

#include <boost/json.hpp>

#include "base/text.h"
#include "net/proxy.h"

namespace drover::replay {
namespace {

constexpr std::size_t max_error_bytes = 64U << 10U;
constexpr std::size_t max_message_bytes = 200;
constexpr std::size_t max_idle_connections = 1024;
constexpr Duration model_list_timeout = 30s;

// The loop's clock stands still within a turn, which would hide the time that a busy turn takes.
Duration time_since(Instant start) { return std::chrono::steady_clock::now() - start; }

std::string base_path_of(std::string_view path) {
  for (const std::string_view ending : {"/", "/chat/completions", "/completions"}) {
    if (path.ends_with(ending)) path.remove_suffix(ending.size());
  }
  return std::string(path.empty() ? "/v1" : path);
}

void set_default(net::Headers& headers, std::string name, std::string value) {
  const auto has_name = [&](const auto& header) {
    return equals_ignoring_case(header.first, name);
  };
  if (std::ranges::none_of(headers, has_name)) {
    headers.emplace_back(std::move(name), std::move(value));
  }
}

}  // namespace

Result<Target> Target::at(std::string_view url, const TargetOptions& options) {
  const auto parsed =
      net::Url::parse(fmt::format("{}{}", url.contains("://") ? "" : "http://", url));
  if (!parsed) return Failure(parsed.error());
  if (parsed->scheme != "http" && parsed->scheme != "https") return fail("must be http or https");
  if (!parsed->user.empty() || !parsed->password.empty()) {
    return fail("must not hold a user or password; give a key with --api-key-file");
  }
  auto proxy = net::proxy_from_environment(*parsed, current_environment());
  if (!proxy) return Failure(proxy.error());
  net::Origin origin{.address = parsed->address, .proxy = net::shared(*proxy)};
  if (parsed->scheme == "https") {
    auto tls = net::TlsContext::client({.authority_pem = options.authority_pem});
    if (!tls) return Failure(tls.error());
    origin.tls = std::move(*tls);
  }
  return Target(std::move(origin), *parsed, options);
}

Target::Target(net::Origin origin, const net::Url& url, const TargetOptions& options)
    : client_(std::move(origin), {.max_idle = max_idle_connections}),
      options_(options),
      base_path_(base_path_of(url.path)),
      query_(url.query.empty() ? "" : "?" + url.query) {
  set_default(options_.headers, "Host", url.address.text());
  set_default(options_.headers, "User-Agent", "drover-replay");
  if (!options.api_key.empty()) {
    set_default(options_.headers, "Authorization", "Bearer " + options.api_key);
  }
}

Task<Result<std::string>> Target::find_model() {
  const net::Request request{.target = base_path_ + "/models" + query_,
                             .headers = options_.headers};
  const auto list = co_await client_.fetch(request, std::min(options_.timeout, model_list_timeout));
  if (!list) co_return Failure(list.error());
  if (list->head.status != 200) {
    co_return fail("{}/models gave HTTP {}: {}", base_path_, list->head.status,
                   problem("", error_message(list->body)).message);
  }
  boost::system::error_code error;
  const boost::json::value models = boost::json::parse(list->body, error);
  const boost::json::value* id = models.find_pointer("/data/0/id", error);
  if (!id || !id->is_string()) co_return fail("{}/models lists none", base_path_);
  co_return std::string(id->get_string());
}

Task<> Target::ask(std::string_view route, std::string body, Instant due, Outcome& outcome) {
  outcome.sent = time_since(due);
  const Instant deadline = now() + options_.timeout;
  auto reply = co_await post(route, std::move(body), deadline);
  if (!reply) {
    outcome.problem = problem(reply.error());
  } else if (const int status = reply->head().status; status != 200) {
    const auto text = co_await reply->read_all(max_error_bytes, deadline);
    outcome.problem = problem(fmt::format("HTTP {}", status), error_message(text.value_or("")));
  } else {
    outcome.problem = co_await follow(std::move(*reply), due, deadline, outcome);
  }
  outcome.ended = time_since(due);
}

Task<Result<net::Reply>> Target::post(std::string_view route, std::string body, Instant deadline) {
  std::string head = fmt::format("POST {}{}{} HTTP/1.1\r\n", base_path_, route, query_);
  for (const auto& [name, value] : options_.headers) net::append_header(head, name, value);
  head += fmt::format("Content-Type: application/json\r\nContent-Length: {}\r\n\r\n", body.size());
  const std::array<std::string_view, 2> parts{head, body};
  // Repeatable, because llama.cpp closes connections that it has promised to keep.
  co_return co_await client_.send(parts, {.deadline = deadline, .repeatable = true});
}

Task<std::optional<Problem>> Target::follow(net::Reply reply, Instant due, Instant deadline,
                                            Outcome& outcome) {
  AnswerReader answer;
  while (!reply.done()) {
    if (now() >= deadline) co_return problem({"", Cause::timeout});
    const auto piece = co_await reply.read_piece(deadline);
    if (!piece) co_return problem(piece.error());
    if (const Result<> read = answer.read(*piece); !read) {
      const bool malformed = read.error().cause == Cause::malformed;
      co_return problem(malformed ? "bad answer" : "error event", read.error().message);
    }
    if (answer.has_token() && !outcome.first_token) outcome.first_token = time_since(due);
  }
  outcome.usage = answer.usage();
  if (!answer.has_token()) {
    co_return problem("bad answer", fmt::format("no token was streamed; the Content-Type was {}",
                                                reply.head().get("content-type")));
  }
  if (!answer.has_ended()) co_return problem("cut off", "the stream stopped before its ending");
  co_return std::nullopt;
}

// A server's words go to a terminal, and may repeat the key.
Problem Target::problem(std::string kind, std::string_view message) const {
  const std::string& key = options_.api_key;
  std::string safe;
  std::string_view rest = message;
  while (const auto parts = key.empty() ? std::nullopt : cut(rest, key)) {
    safe.append(parts->first).append("[key]");
    rest = parts->second;
  }
  safe = valid_utf8(truncate(safe.append(rest), max_message_bytes));
  std::ranges::replace_if(safe, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return {std::move(kind), std::move(safe)};
}

Problem Target::problem(const Error& error) const {
  switch (error.cause) {
    case Cause::timeout:
      return {"timeout", "no whole answer within " + format_duration(options_.timeout)};
    case Cause::unreachable:
      return problem("unreachable", error.message);
    case Cause::busy:
      return problem("out of descriptors", error.message);
    case Cause::malformed:
    case Cause::too_large:
      return problem("bad answer", error.message);
    default:
      return problem("cut off", error.message);
  }
}

}  // namespace drover::replay
