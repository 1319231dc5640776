#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "agents/driver/model_server.h"
#include "net/server.h"

namespace drover::driver {

// The loopback server that lm_eval takes for the model's. It forwards completions and the
// tokenizer's routes, to that one server, and keeps from lm_eval what waiting can mend.
class Relay {
 public:
  static Result<std::unique_ptr<Relay>> open(ModelServer server);
  Relay(ModelServer server, net::Listener listener);

  ModelServer& server() { return server_; }
  std::uint16_t port() const { return port_; }
  std::string url() const;

  // Makes `command` ask the relay, and wait as long as it does.
  void redirect(HarnessCommand& command) const;
  // Makes `command` tokenize on the model's server, so that it needs no tokenizer of its own.
  Task<Result<>> lend_tokenizer(HarnessCommand& command);

  // Returns once the evaluation cannot go on.
  Task<> wait_for_failure();
  const std::optional<Error>& failure() const { return failure_; }
  // Of the last completion, if the server refused it.
  const std::string& last_refusal() const { return last_refusal_; }

 private:
  std::string_view completions_path() const;
  Task<> handle(net::Exchange& exchange);
  Task<Result<net::Fetched>> complete(const net::Head& head, std::string_view body);
  Task<Result<net::Fetched>> tokenize(const net::Head& head, std::string_view body);

  ModelServer server_;
  std::uint16_t port_;
  bool lends_tokenizer_ = false;
  std::optional<Error> failure_;
  Event failed_;
  std::string last_refusal_;
  net::HttpServer http_;
};

}  // namespace drover::driver
