#include "agents/driver/relay.h"

#include <algorithm>
#include <array>

#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "kube/json_text.h"
#include "net/json_response.h"

namespace drover::driver {
namespace {

constexpr std::size_t max_relayed_bytes = 64U << 20U;
constexpr auto tokenizer_routes =
    std::to_array<std::string_view>({"/tokenizer_info", "/tokenize", "/detokenize"});

net::Headers relayed_headers(const net::Head& head) {
  static constexpr auto ours = std::to_array<std::string_view>(
      {"host", "content-length", "accept-encoding", "expect", "x-drover-priority"});
  net::Headers headers;
  for (const net::Header& header : head.headers) {
    const auto is_it = [&](std::string_view name) {
      return equals_ignoring_case(name, header.name);
    };
    if (!head.is_hop_by_hop(header.name) && std::ranges::none_of(ours, is_it)) {
      headers.emplace_back(header.name, header.value);
    }
  }
  return headers;
}

bool holds(const boost::json::value& value, std::string_view pointer,
           const boost::json::value& wanted) {
  const boost::json::value* found = kube::find_at(value, pointer);
  return found != nullptr && *found == wanted;
}

}  // namespace

Result<std::unique_ptr<Relay>> Relay::open(ModelServer server) {
  auto listener = net::Listener::open({"127.0.0.1", 0});
  if (!listener) return wrap(listener.error(), "cannot open the relay to the model");
  return std::make_unique<Relay>(std::move(server), std::move(*listener));
}

Relay::Relay(ModelServer server, net::Listener listener)
    : server_(std::move(server)),
      port_(listener.address().port),
      // lm_eval stops its own loop while it prepares requests and saves answers.
      http_([this](net::Exchange& exchange) { return handle(exchange); },
            {.timeouts = {.read = 10min, .write = 10min}}) {
  http_.listen(std::move(listener));
}

std::string_view Relay::completions_path() const {
  return server_.is_chat() ? "/v1/chat/completions" : "/v1/completions";
}

std::string Relay::url() const {
  return fmt::format("http://127.0.0.1:{}{}", port_, completions_path());
}

void Relay::redirect(HarnessCommand& command) const {
  command.set_model_arg("base_url", url());
  command.set_model_arg("timeout", fmt::format("{:.0f}", to_seconds(server_.longest_wait())));
  command.set_model_arg("verify_certificate", std::nullopt);
  command.set_model_arg("ca_cert_path", std::nullopt);
}

Task<Result<>> Relay::lend_tokenizer(HarnessCommand& command) {
  if (auto scores = co_await server_.check_scoring(); !scores) co_return scores;
  constexpr std::string_view advice =
      "add the model arguments tokenizer=ORG/REPO and tokenizer_backend=huggingface";
  if (command.option("--apply_chat_template")) {
    co_return fail("a log-likelihood task with a chat template needs a tokenizer: {}", advice);
  }
  const auto first_token = co_await server_.check_tokenizer();
  if (!first_token) {
    co_return fail("a log-likelihood task needs a tokenizer, and {}: {}",
                   first_token.error().message, advice);
  }
  lends_tokenizer_ = true;
  command.set_model_arg("tokenizer", std::nullopt);
  command.set_model_arg("tokenized_requests", std::nullopt);
  command.set_model_arg("tokenizer_backend", "remote");
  if (const auto& id = *first_token; id && !command.model_arg("custom_prefix_token_id")) {
    command.set_model_arg("custom_prefix_token_id", std::to_string(*id));
  }
  co_return Result<>();
}

Task<> Relay::wait_for_failure() {
  while (!failure_) co_await failed_.wait();
}

Task<Result<net::Fetched>> Relay::complete(const net::Head& head, std::string_view body) {
  const boost::json::value request =
      body.contains(R"("echo")") ? kube::parse_json(body).value_or(nullptr) : nullptr;
  if (holds(request, "/prompt/0/0", nullptr)) {
    co_return fail(
        "this task scores texts from their start, and the server names no token to put before "
        "them: add the model argument custom_prefix_token_id with the id of the model's BOS or "
        "EOS");
  }
  auto answer = co_await server_.complete(relayed_headers(head), std::string(body));
  if (!answer) co_return answer;
  if (answer->head.status != 200) {
    last_refusal_ = fmt::format("{} ({})", answer->head.status, complaint_in(answer->body));
    co_return answer;
  }
  last_refusal_.clear();
  if (holds(request, "/echo", true) && holds(request, "/logprobs", 1)) {
    if (auto scored = check_echo(request, answer->body); !scored) co_return Failure(scored.error());
  }
  co_return answer;
}

Task<Result<net::Fetched>> Relay::tokenize(const net::Head& head, std::string_view body) {
  net::Request request{std::string(head.method), std::string(head.path()), relayed_headers(head),
                       std::string(body)};
  // lm_eval names no model here, and a gateway must know it.
  auto fields = kube::parse_json(body);
  if (fields && fields->is_object() && !server_.model().empty()) {
    fields->get_object().emplace("model", server_.model());
    request.body = boost::json::serialize(*fields);
  }
  return server_.ask_tokenizer(std::move(request));
}

Task<> Relay::handle(net::Exchange& exchange) {
  net::Body body;
  if (!co_await exchange.read_body(body, max_relayed_bytes)) co_return;
  const net::Head& head = exchange.request();
  const bool completion = head.method == "POST" && head.path() == completions_path();
  net::Response response =
      net::json_text_response(404, R"({"error":"the relay has no such route"})");
  if (lends_tokenizer_ && head.path() == "/tokenizer_info") {
    // vLLM has this route only with a flag, and lm_eval insists on it.
    response = net::json_text_response(200, "{}");
  } else if (completion || std::ranges::contains(tokenizer_routes, head.path())) {
    auto asking = completion ? complete(head, body.text()) : tokenize(head, body.text());
    auto answer = co_await std::move(asking);
    if (!answer) {
      if (!failure_) failure_ = answer.error();
      failed_.notify_all();
      co_return;
    }
    response = net::json_text_response(answer->head.status, std::move(answer->body));
  }
  std::ignore = co_await exchange.respond(response);
}

}  // namespace drover::driver
