#include "agents/llama/child.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "net/tokens.h"

namespace drover::agents::llama {
namespace {

constexpr Duration shortest_health_period = 1ms;  // A request may be waiting for a wake.
constexpr Duration longest_health_period = 20ms;
constexpr Duration call_patience = 10min;  // It answers only between two batches.
constexpr std::size_t longest_line = 4096;
constexpr std::size_t longest_obituary = 600;

// A bound socket that does not listen keeps the kernel from giving the port to anyone else, yet
// lets llama-server bind it too.
Result<Fd> reserve_port() {
  Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto any_port = net::SocketAddress::from_numeric({"127.0.0.1", 0});
  if (!socket || ::bind(socket.get(), any_port->get(), any_port->size()) != 0) {
    return system_failure("cannot reserve a port");
  }
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
  return socket;
}

net::HostPort address_of(const Fd& socket) {
  return net::SocketAddress::local_of(socket.get()).host_port();
}

}  // namespace

Result<std::shared_ptr<Child>> Child::start(const Arguments& arguments,
                                            std::vector<AdapterPtr> adapters, Event& changed) {
  auto port = reserve_port();
  if (!port) return Failure(port.error());
  auto output = make_pipe();
  if (!output) return Failure(output.error());
  std::vector<std::string> paths;
  paths.reserve(adapters.size());
  for (const AdapterPtr& adapter : adapters) paths.push_back(adapter->weights.path());

  const std::string key = net::unguessable_token(24);
  Command command = arguments.command(address_of(*port).port, key, paths);
  command.output = command.errors = output->write_end.get();
  auto process = Process::start(command);
  if (!process) return Failure(process.error());
  std::shared_ptr<Child> child(
      new Child(std::move(*process), std::move(*port), key, std::move(adapters), changed));
  child->following_.spawn(child->follow(std::move(output->read_end)));
  return child;
}

Child::Child(Process process, Fd port, const std::string& key, std::vector<AdapterPtr> adapters,
             Event& changed)
    : adapters_(std::move(adapters)),
      port_(std::move(port)),
      process_(std::move(process)),
      authorization_("Bearer " + key),
      // An idle connection would hold one of its few threads.
      http_({.address = address_of(port_)}, {.max_idle = 0}),
      changed_(&changed) {}

Child::Lease::Lease(std::shared_ptr<Child> child) : child_(std::move(child)) { ++child_->leases_; }

Child::Lease::~Lease() {
  if (request_) --child_->requests_;
  if (request_ && *request_) --(*request_)->requests;
  if (--child_->leases_ == 0) child_->changed_->notify_all();
}

void Child::Lease::count_as_request(AdapterPtr adapter) {
  ++child_->requests_;
  if (adapter) ++adapter->requests;
  request_ = std::move(adapter);
}

AdapterId Child::id_of(const AdapterPtr& adapter) const {
  if (!adapter) return base_model;
  const auto found = std::ranges::find(adapters_, adapter);
  ensure(found != adapters_.end(), "the serving child has every listed adapter");
  return found - adapters_.begin();
}

Task<> Child::follow(Fd output) {
  TaskGroup reader;
  reader.spawn(log_output(std::move(output)));
  const ExitStatus status = co_await process_.wait();
  co_await with_deadline(now() + 1s, reader.join());  // For its last words.
  exit_ = status;
  changed_->notify_all();
}

Task<> Child::log_output(Fd output) {
  Pollable pipe(std::move(output));
  std::string line;
  std::array<char, longest_line> block{};
  while (true) {
    const ssize_t count = ::read(pipe.fd(), block.data(), block.size());
    if (count < 0 && errno == EAGAIN) {
      co_await pipe.changed.wait();
      continue;
    }
    if (count <= 0) break;
    for (const char c : std::string_view(block.data(), count)) {
      if (c != '\n') line += c;
      if (c == '\n' || line.size() == longest_line) note_line(std::exchange(line, {}));
    }
    co_await Yield();
  }
  note_line(line);
}

void Child::note_line(std::string_view line) {
  if (trim(line).empty()) return;
  const std::string text = valid_utf8(line);
  log::info("llama-server", {{"pid", pid()}, {"line", text}});
  // Its errors are "TIME E text", or have no prefix at all.
  const auto prefixed = cut(text, " ");
  const bool is_marked = prefixed && prefixed->second.starts_with("E ");
  if (!is_marked && !text.starts_with("error") && !text.contains("GGML_ASSERT")) return;
  if (last_errors_.size() >= longest_obituary) return;  // The first error is the cause.
  last_errors_ += fmt::format("; {}", is_marked ? prefixed->second.substr(2) : text);
}

std::string Child::obituary() const {
  const ExitStatus status = exit_.value_or(ExitStatus());
  return fmt::format("llama-server ended with {} {}{}", status.signal != 0 ? "signal" : "status",
                     status.signal != 0 ? status.signal : status.code,
                     truncate(last_errors_, longest_obituary));
}

Task<Result<net::Fetched>> Child::call(std::string target, std::string body, Duration timeout) {
  const net::Request request{
      .method = body.empty() ? "GET" : "POST",
      .target = std::move(target),
      .headers = {{"Authorization", authorization_}, {"Content-Type", "application/json"}},
      .body = std::move(body)};
  co_return co_await http_.fetch(request, timeout);
}

Task<Result<json::value>> Child::ask(std::string target, std::string body) {
  const auto reply = co_await call(target, std::move(body), call_patience);
  if (!reply) co_return wrap(reply.error(), "llama-server's " + target);
  json::value answer = json_or_null(reply->body);
  if (reply->head.status == 200) co_return answer;
  co_return fail("llama-server's {}: {} {:.300}", target, reply->head.status,
                 string_at(answer, "/error/message"));
}

Task<Result<>> Child::get_ready(AdapterId first_untried) {
  const Instant began = now();
  while (true) {
    const auto health = co_await call("/health", {}, 1s);
    if (health && health->head.status == 200) break;
    if (!alive()) {
      const bool blames_adapter = last_errors_.contains("failed to apply lora adapter");
      co_return fail(blames_adapter ? Cause::malformed : Cause::closed, "{}", obituary());
    }
    co_await sleep_for(
        std::clamp((now() - began) / 100, shortest_health_period, longest_health_period));
  }
  auto models = co_await ask("/v1/models");
  if (!models) co_return Failure(models.error());
  const auto properties = co_await ask("/props");
  if (!properties) co_return Failure(properties.error());
  if (string_at(*properties, "/role") == "router" || string_at(*models, "/data/0/id").empty() ||
      !value_at(*models, "/data").is_array()) {
    co_return fail("llama-server was given no model");
  }
  model_list_ = std::move(*models);
  model_path_ = string_at(*properties, "/model_path");
  last_errors_.clear();
  for (AdapterId adapter = first_untried; adapter < adapters_.size(); ++adapter) {
    if (auto tried = co_await try_adapter(adapter); !tried) co_return tried;
  }
  co_return {};
}

// Some bad weights show only when they are used, and would then take other requests with them.
Task<Result<>> Child::try_adapter(AdapterId adapter) {
  const InferenceBody body{.members = R"("prompt":"Hello","n_predict":1,"n_probs":1,)"
                                      R"("temperature":0,"ignore_eos":true)"};
  const Wrapping wrapping = wrapping_for(body, adapter, false);
  const auto answer = co_await ask(
      "/completion", fmt::format("{}{}{}", wrapping.before, body.members, wrapping.after));
  if (!answer) {
    co_await with_deadline(now() + 2s, following_.join());
    co_return fail("its first token failed: {}", alive() ? answer.error().message : obituary());
  }
  const json::value& token = value_at(*answer, "/completion_probabilities/0");
  if (token.is_object() && !value_at(token, "/logprob").is_number()) {
    co_return fail(Cause::malformed, "with it the model computes NaN");
  }
  co_return {};
}

Task<Result<>> Child::make_default(AdapterId adapter) {
  for (bool asked = false;; asked = true) {
    while (!default_change_.empty()) co_await default_change_.join();
    if (default_ == adapter) co_return {};
    if (asked && !default_) co_return Failure(default_.error());
    default_change_.spawn(change_default(adapter));
  }
}

Task<> Child::change_default(AdapterId adapter) {
  const auto answer = co_await ask("/lora-adapters", default_scales(adapter));
  default_ = answer.transform([&](const json::value&) { return adapter; });
}

Task<Result<net::Fetched>> Child::scrape(Duration timeout) {
  auto page = co_await call("/metrics", {}, timeout);
  if (page && page->head.status == 200) {
    // Two scrapes may end in either order.
    for (const auto& [name, amount] : counters_in(page->body)) {
      counters_[name] = std::max(counters_[name], amount);
    }
  }
  co_return page;
}

Task<> Child::stop(Duration grace) {
  co_await process_.stop(grace);
  co_await following_.join();
}

}  // namespace drover::agents::llama
