#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <boost/json/object.hpp>

#include "agents/driver/command.h"
#include "agents/driver/reporter.h"
#include "agents/driver/waiting.h"
#include "net/url.h"

namespace drover::driver {

// Whether lm_eval asks this kind of model over OpenAI's API.
bool speaks_openai(const HarnessCommand& command);

// The server at a job's `base_url`. Every request goes at the lowest priority, and waits.
class ModelServer {
 public:
  static Result<ModelServer> of(const HarnessCommand& command, const Environment& environment,
                                const Patience& patience, Reporter& reporter);

  bool is_chat() const { return chat_; }
  const std::string& model() const { return model_; }
  std::string url() const;
  // No request takes longer, with all its waiting.
  Duration longest_wait() const { return patience_.full + patience_.outage + (4 * timeout_); }

  // A completion. An error means that the evaluation cannot go on.
  Task<Result<net::Fetched>> complete(net::Headers headers, std::string body);
  // One of the tokenizer's routes, such as "/tokenize", which a server may well lack.
  Task<Result<net::Fetched>> ask_tokenizer(net::Request request);

  // Asks for one token, which wakes the model and finds a wrong name or key.
  Task<Result<>> greet();
  // Whether it gives the log-probabilities of a prompt.
  Task<Result<>> check_scoring();
  // Whether it tokenizes. Gives the token that it puts before every text, if it has one.
  Task<Result<std::optional<std::int64_t>>> check_tokenizer();

 private:
  ModelServer(net::Url url, net::Origin origin, Reporter& reporter);

  Task<Result<net::Fetched>> send(net::Request request, bool route_is_optional);
  Task<Result<net::Fetched>> complete_own(boost::json::object fields);
  net::Headers own_headers() const;

  net::Url url_;
  net::HttpClient client_;
  Reporter* reporter_;
  bool chat_ = false;
  std::string model_;
  std::string key_;
  Duration timeout_ = 5min;  // Of one attempt; lm_eval's default.
  Patience patience_;
  Waiting::History history_;
  Random random_ = fresh_random();
};

// An error unless `answer` has a log-probability for each token of `request`'s prompts. A server
// that ignores `echo` would otherwise crash lm_eval, or score at chance.
Result<> check_echo(const boost::json::value& request, std::string_view answer);

}  // namespace drover::driver
