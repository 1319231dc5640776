#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/async.h"
#include "base/backoff.h"
#include "discovery/kv_options.h"
#include "net/client.h"
#include "routing/balancer.h"
#include "routing/kv_index.h"
#include "routing/request.h"
#include "routing/table.h"

namespace drover::discovery {

// Finds prompts' real token ids for one worker: in the body if the client sent ids, and otherwise
// from vLLM's `/render` routes. A route whose renderer fails goes without, at no cost to its
// requests, until a trial in the background succeeds.
class Tokenizer {
 public:
  static constexpr std::size_t largest_body = 2U << 20U;

  struct Subject {
    const routing::Route& route;
    const routing::Api& api;
    std::string_view body;                 // As the client sent it.
    const routing::Request& request;       // Parsed from that body.
    std::string_view model;                // As the engine will see it.
    std::string_view authorization;        // Likewise. It is sent to the route's endpoints alone.
    std::span<const net::Header> headers;  // The client's, for their trace context.
  };

  // For start-up: whether the options' URL can be used.
  static Result<> check(const KvOptions& options);

  // The options must have passed `check`.
  Tokenizer(KvOptions options, routing::Balancer& balancer);

  // Nothing if the ids cannot be had, which is never the request's failure.
  Task<std::optional<routing::TokenPrompt>> tokenize(const Subject& subject);

 private:
  struct Renderer {
    explicit Renderer(net::Origin origin) : http(std::move(origin)) {}

    net::HttpClient http;
    Instant last_used;
    Instant shunned_until;  // After a failure, the route's other endpoints come first.
  };
  struct Outage {
    Backoff pauses{1s, 60s};
    Instant next_trial;
  };
  struct Job {
    std::string route;
    std::shared_ptr<Renderer> renderer;
    net::Request request;
    bool is_trial = false;
  };

  std::shared_ptr<Renderer> renderer_for(const Subject& subject);
  std::optional<Job> job_for(const Subject& subject);
  Task<std::vector<std::uint32_t>> render(Job job);
  Task<> try_again(Job job);
  void note_failure(const Job& job, const Error& error);
  void forget_unused();

  KvOptions options_;
  routing::Balancer* balancer_;
  std::shared_ptr<Renderer> fixed_;  // At the options' URL, if there is one.
  std::string path_prefix_;
  StringMap<std::shared_ptr<Renderer>> by_address_;
  StringMap<Outage> outages_;  // By the route's full name.
  std::size_t turn_ = 0;
  Instant next_sweep_;
  TaskGroup trials_;
};

}  // namespace drover::discovery
