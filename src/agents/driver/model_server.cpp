#include "agents/driver/model_server.h"

#include <algorithm>

#include <boost/json/serialize.hpp>

#include "agents/driver/trust.h"
#include "artifacts/web.h"
#include "base/text.h"
#include "kube/json_text.h"

namespace drover::driver {
namespace {

constexpr std::size_t max_answer_bytes = 256U << 20U;
constexpr std::size_t max_idle_connections = 256;

const boost::json::array* array_at(const boost::json::value& value, std::string_view pointer) {
  const boost::json::value* found = kube::find_at(value, pointer);
  return found == nullptr ? nullptr : found->if_array();
}

// As Python's `requests` reads them.
Trust trust_in_model(const HarnessCommand& command, const Environment& environment) {
  const std::string verify = command.model_arg("verify_certificate").value_or("true");
  if (is_off(verify)) return {.verify = false};
  if (verify.contains('/')) return {.bundle = verify};
  return {.bundle = command.model_arg("ca_cert_path")
                        .value_or(variable(environment, {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}))};
}

// Of the shortest prompt. A text that is worth scoring has two.
std::size_t least_prompt_tokens(const boost::json::value& request) {
  const auto* prompts = array_at(request, "/prompt");
  if (prompts == nullptr || prompts->empty() || prompts->front().is_string()) return 2;
  std::size_t least = prompts->front().is_array() ? SIZE_MAX : prompts->size();
  for (const boost::json::value& prompt : *prompts) {
    if (prompt.is_array()) least = std::min(least, prompt.get_array().size());
  }
  return least;
}

}  // namespace

bool speaks_openai(const HarnessCommand& command) {
  const std::string kind = command.option("--model").value_or("");
  return (kind.starts_with("local-") || kind.starts_with("openai-")) &&
         kind.ends_with("-completions");
}

Result<> check_echo(const boost::json::value& request, std::string_view answer) {
  const boost::json::value parsed = kube::parse_json(answer).value_or(nullptr);
  const auto* scores = array_at(parsed, "/choices/0/logprobs/token_logprobs");
  if (scores != nullptr && scores->size() >= least_prompt_tokens(request)) return {};
  return fail(
      "the model's server gives no log-probabilities for a prompt, which multiple-choice and "
      "log-likelihood tasks need. llama.cpp never does: serve the model with vLLM, or choose a "
      "task that generates text");
}

ModelServer::ModelServer(net::Url url, net::Origin origin, Reporter& reporter)
    : url_(std::move(url)),
      client_(std::move(origin), {.max_idle = max_idle_connections}),
      reporter_(&reporter) {}

Result<ModelServer> ModelServer::of(const HarnessCommand& command, const Environment& environment,
                                    const Patience& patience, Reporter& reporter) {
  const std::string kind = command.option("--model").value_or("");
  const bool chat = kind.contains("-chat-");
  auto text = command.model_arg("base_url");
  if (!text && kind.starts_with("local-")) return fail("{} needs the argument base_url", kind);
  auto url = net::Url::parse(
      text.value_or(fmt::format("https://api.openai.com/v1/{}completions", chat ? "chat/" : "")));
  if (!url || (url->scheme != "http" && url->scheme != "https")) {
    return fail("base_url is not a URL such as http://HOST:8000/v1/completions");
  }
  auto origin = origin_of(*url, trust_in_model(command, environment), environment);
  if (!origin) return Failure(origin.error());

  ModelServer server(std::move(*url), std::move(*origin), reporter);
  server.chat_ = chat;
  server.model_ = command.model_arg("model").value_or(command.model_arg("pretrained").value_or(""));
  server.key_ = variable(environment, {"OPENAI_API_KEY"});
  server.patience_ = patience;
  if (const auto timeout = command.model_arg("timeout")) {
    const auto seconds = parse_number<double>(*timeout).value_or(0);
    if (!(seconds >= 1) || seconds > 1e6) {
      return fail("the model argument timeout is not a number of seconds from 1 to 1000000");
    }
    server.timeout_ = from_seconds(seconds);
  }
  // NAMESPACE::NAME. Hanging up would lose the request's place in the queue, and the gateway has
  // timeouts of its own for engines.
  server.history_.is_gateway = server.model_.contains("::");
  if (server.history_.is_gateway) server.timeout_ = std::max(server.timeout_, patience.outage);
  return server;
}

std::string ModelServer::url() const { return artifacts::url_without_query(url_); }

net::Headers ModelServer::own_headers() const {
  net::Headers headers{{"Content-Type", "application/json"}};
  if (!key_.empty()) headers.emplace_back("Authorization", "Bearer " + key_);
  return headers;
}

Task<Result<net::Fetched>> ModelServer::send(net::Request request, bool route_is_optional) {
  request.headers.emplace_back("Host", artifacts::authority_of(url_));
  request.headers.emplace_back("x-drover-priority", "lowest");
  for (Waiting waiting(patience_, now());;) {
    auto answer = co_await client_.fetch(request, timeout_, max_answer_bytes);
    const int status = answer ? answer->head.status : 0;
    history_.answered |= status != 0;
    history_.succeeded |= status == 200;
    if (route_is_optional && status >= 300 && status < 429) co_return answer;
    const auto pause = waiting.after(answer, history_, now());
    if (!pause) co_return wrap(pause.error(), fmt::format("cannot use the model at {}", url()));
    const std::optional<Waiting::Pause>& next = *pause;
    if (!next) co_return answer;
    if (!next->reason.empty()) reporter_->notice(next->reason, next->text);
    co_await sleep_for(jittered(next->length, 0.2, random_));
  }
}

Task<Result<net::Fetched>> ModelServer::complete(net::Headers headers, std::string body) {
  return send({"POST", target_of(url_), std::move(headers), std::move(body)}, false);
}

Task<Result<net::Fetched>> ModelServer::ask_tokenizer(net::Request request) {
  request.target.insert(0, url_.path.substr(0, url_.path.rfind("/v1/")));
  const bool has_key = std::ranges::any_of(request.headers, [](const auto& header) {
    return equals_ignoring_case(header.first, "authorization");
  });
  if (!has_key) request.headers = own_headers();
  return send(std::move(request), true);
}

Task<Result<net::Fetched>> ModelServer::complete_own(boost::json::object fields) {
  if (!model_.empty()) fields["model"] = model_;
  fields["max_tokens"] = 1;
  return complete(own_headers(), boost::json::serialize(fields));
}

Task<Result<>> ModelServer::greet() {
  boost::json::object fields;
  if (chat_) {
    fields["messages"].emplace_array().emplace_back(
        boost::json::object{{"role", "user"}, {"content", "Hello"}});
  } else {
    fields["prompt"] = "Hello";
  }
  // Any other refusal may be of this request alone.
  const auto answer = co_await complete_own(std::move(fields));
  co_return answer.transform([](const net::Fetched&) {});
}

Task<Result<>> ModelServer::check_scoring() {
  const boost::json::object fields{{"prompt", "Hello, world"}, {"echo", true}, {"logprobs", 1}};
  const auto answer = co_await complete_own(fields);
  if (!answer) co_return Failure(answer.error());
  co_return check_echo(fields, answer->body);
}

Task<Result<std::optional<std::int64_t>>> ModelServer::check_tokenizer() {
  std::vector<boost::json::array> encodings;
  for (int special = 0; special < 2; ++special) {
    const boost::json::object fields{
        {"model", model_}, {"prompt", "Hello"}, {"add_special_tokens", special == 1}};
    net::Request request{"POST", "/tokenize", {}, boost::json::serialize(fields)};
    const auto answer = co_await ask_tokenizer(std::move(request));
    if (!answer) co_return Failure(answer.error());
    const boost::json::value parsed = kube::parse_json(answer->body).value_or(nullptr);
    const auto* tokens = array_at(parsed, "/tokens");
    if (tokens == nullptr || tokens->empty() || !tokens->front().is_int64()) {
      co_return fail("POST /tokenize gave no tokens (status {})", answer->head.status);
    }
    encodings.push_back(*tokens);
  }
  if (encodings[0].front() == encodings[1].front()) co_return std::nullopt;
  co_return encodings[1].front().get_int64();
}

}  // namespace drover::driver
