#include "agents/driver/registry.h"

#include <algorithm>
#include <array>

#include "agents/driver/folders.h"
#include "artifacts/web.h"
#include "base/text.h"
#include "kube/json_text.h"

namespace drover::driver {
namespace {

constexpr int max_registry_attempts = 5;
constexpr Duration registry_answer_time = 1min;
constexpr double slowest_upload = 100e3;  // Bytes a second.
constexpr std::size_t max_registry_answer = 4U << 20U;

// Config files name a registry with or without a scheme and a path, and Docker Hub in three ways.
std::string_view registry_key(std::string_view name) {
  if (const auto parts = cut(name, "://")) name = parts->second;
  name = name.substr(0, name.find('/'));
  return name == "index.docker.io" || name == "registry-1.docker.io" ? "docker.io" : name;
}

std::string basic_authorization(const Login& login) {
  return login.user.empty() ? "" : "Basic " + base64_encode(login.user + ':' + login.password);
}

}  // namespace

Result<Login> docker_login(std::string_view config, std::string_view host) {
  const auto parsed = kube::parse_json(without_bom(config));
  if (!parsed || !parsed->is_object()) return fail("the Docker config is not a JSON object");
  const boost::json::value* listed = parsed->get_object().if_contains("auths");
  const auto& entries = (listed != nullptr && listed->is_object() ? *listed : *parsed).get_object();
  for (const auto& entry : entries) {
    if (registry_key(entry.key()) != registry_key(host)) continue;
    const std::string joined = base64_decode(kube::string_at(entry.value(), "/auth")).value_or("");
    if (const auto pair = cut(joined, ":")) {
      return Login{std::string(pair->first), std::string(pair->second)};
    }
    Login login{std::string(kube::string_at(entry.value(), "/username")),
                std::string(kube::string_at(entry.value(), "/password"))};
    if (!login.user.empty()) return login;
  }
  return fail("the Docker config has no user and password for {}", host);
}

Challenge Challenge::parse(std::string_view header) {
  const auto parts = cut(trim(header), " ");
  Challenge challenge{.scheme = lower_case(parts ? parts->first : trim(header))};
  std::string_view rest = parts ? parts->second : "";
  while (const auto pair = cut(rest, "=")) {
    const bool quoted = pair->second.starts_with('"');
    rest = pair->second.substr(quoted ? 1 : 0);
    const std::size_t end = std::min(rest.find(quoted ? '"' : ','), rest.size());
    challenge.parameters[lower_case(trim(pair->first))] = rest.substr(0, end);
    rest.remove_prefix(std::min(rest.find_first_not_of("\", ", end), rest.size()));
  }
  return challenge;
}

Failure Registry::refusal(const net::Fetched& answer) {
  const boost::json::value parsed = kube::parse_json(answer.body).value_or(nullptr);
  // Only the code, since servers repeat credentials in their prose.
  const std::string_view code = truncate(kube::string_at(parsed, "/errors/0/code"), 40);
  const int status = answer.head.status;
  return fail(
      "the registry answered {}{}{}", status, is_plain_name(code) ? fmt::format(" ({})", code) : "",
      status == 401 || status == 403 ? ": check the credentials, and that they may push" : "");
}

Task<Result<net::Fetched>> Registry::send(const net::Url& url, const Call& call,
                                          std::string authorization) {
  if (artifacts::is_metadata_address(url.address.host)) {
    co_return fail("{} is a link-local or cloud metadata address", url.address.host);
  }
  const std::string key = url.scheme + url.address.text();
  if (!clients_.contains(key)) {
    auto origin = origin_of(url, trust_, environment_);
    if (!origin) co_return Failure(origin.error());
    clients_.try_emplace(key, std::move(*origin));
  }
  const bool reads = call.method == "GET" || call.method == "HEAD";
  std::string head = fmt::format("{} {} HTTP/1.1\r\n", call.method, target_of(url));
  net::append_header(head, "Host", artifacts::authority_of(url));
  net::append_header(head, "User-Agent", "drover");
  if (!authorization.empty()) net::append_header(head, "Authorization", authorization);
  if (!call.type.empty()) net::append_header(head, reads ? "Accept" : "Content-Type", call.type);
  if (!reads) net::append_header(head, "Content-Length", std::to_string(call.body.size()));
  head += "\r\n";

  const std::array<std::string_view, 2> parts{head, call.body};
  const Instant deadline = now() + registry_answer_time +
                           from_seconds(static_cast<double>(call.body.size()) / slowest_upload);
  auto reply = co_await clients_.at(key).send(parts, {.deadline = deadline, .repeatable = true});
  if (!reply) co_return wrap(reply.error(), artifacts::authority_of(url));
  auto body = co_await reply->read_all(max_registry_answer, deadline);
  if (!body) co_return wrap(body.error(), artifacts::authority_of(url));
  co_return net::Fetched{reply->head().copy(), std::move(*body)};
}

Task<Result<>> Registry::log_in(Challenge challenge) {
  if (challenge.scheme != "bearer") {
    authorization_ = basic_authorization(login_);
    co_return Result<>();
  }
  auto realm = artifacts::follow_reference(url_, challenge.parameters["realm"]);
  if (!realm) co_return fail("the token service: {}", realm.error().message);
  const auto add = [&](std::string_view name, std::string_view value) {
    realm->query +=
        fmt::format("{}{}={}", realm->query.empty() ? "" : "&", name, net::percent_encode(value));
  };
  if (const auto& name = challenge.parameters["service"]; !name.empty()) add("service", name);
  for (const auto scope : split(challenge.parameters["scope"], ' ')) add("scope", scope);

  const Call asking;
  const auto answer = co_await send(*realm, asking, basic_authorization(login_));
  if (!answer) co_return Failure(answer.error());
  if (answer->head.status != 200) co_return refusal(*answer);
  const boost::json::value parsed = kube::parse_json(answer->body).value_or(nullptr);
  std::string_view token = kube::string_at(parsed, "/token");
  if (token.empty()) token = kube::string_at(parsed, "/access_token");
  if (token.empty()) co_return fail("the registry's token service gave no token");
  authorization_ = fmt::format("Bearer {}", token);
  co_return Result<>();
}

Task<Result<net::Fetched>> Registry::call_once(const net::Url& url, const Call& call) {
  // An upload may be sent to another host, whose URL is then its own permission.
  if (!artifacts::same_origin(url, url_)) co_return co_await send(url, call, "");
  auto answer = co_await send(url, call, authorization_);
  if (!answer || answer->head.status != 401) co_return answer;
  const auto entered = co_await log_in(Challenge::parse(answer->head.get("www-authenticate")));
  if (!entered) co_return Failure(entered.error());
  co_return co_await send(url, call, authorization_);
}

Task<Result<net::Fetched>> Registry::call(Call call) {
  const auto url = artifacts::follow_reference(url_, call.target);
  if (!url) co_return fail("{}", url.error().message);
  Backoff pauses(250ms, 10s);
  for (int attempt = 1;; ++attempt) {
    auto answer = co_await call_once(*url, call);
    const int status = answer ? answer->head.status : 0;
    if (status == 401) co_return refusal(*answer);
    if (answer && status != 429 && status < 500) co_return answer;
    const bool lasting = !answer && answer.error().cause == Cause::other;
    if (lasting || attempt == max_registry_attempts) {
      co_return answer ? refusal(*answer) : Failure(answer.error());
    }
    co_await sleep_for(pauses.next());
  }
}

}  // namespace drover::driver
