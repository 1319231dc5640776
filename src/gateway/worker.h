#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/backoff.h"
#include "discovery/tokenizer.h"
#include "gateway/keys.h"
#include "gateway/metrics.h"
#include "net/client.h"
#include "net/server.h"
#include "routing/balancer.h"

namespace drover::gateway {

struct Options {
  std::size_t threads = 1;
  std::size_t max_body = 64U << 20U;
  std::size_t max_buffered = 1U << 30U;  // All request bodies in memory at once.
  Duration hold_timeout = 20s;           // For a model whose pod is starting.
  Duration replacement_timeout = 1s;     // For news of such a pod.
  Duration connect_timeout = 2s;
  Duration engine_timeout = 10min;  // For the first byte of an answer, and between bytes.
  net::ServerTimeouts client;
  bool access_log = false;
  std::string engine_key;
  std::string explain_key;  // Whoever shows it is told why a request went where it did.
  std::optional<discovery::KvOptions> kv;
  std::shared_ptr<net::ReloadingCertificate> certificate;  // Null for plain HTTP.
};

// What all workers share. Each member is immutable, or safe to use from any thread.
struct Shared {
  Shared(Options chosen, routing::Balancer& picker, prometheus::Registry& registry)
      : options(std::move(chosen)),
        balancer(&picker),
        metrics(registry),
        budget(
            std::make_shared<net::BodyBudget>(std::max(options.max_buffered, options.max_body))) {}

  const Options options;
  routing::Balancer* balancer;
  GatewayMetrics metrics;
  std::shared_ptr<net::BodyBudget> budget;
  std::atomic<bool> ready = false;
};

// Who may call. The default admits nobody, because the keys are not known yet.
struct Access {
  bool known = false;
  std::shared_ptr<const KeyRing> keys;  // Null if no key is needed.
};

// One thread's share of the gateway. Only that thread touches it, hence no locks: the control
// thread builds each table and key ring, and posts it to every worker.
class Worker {
 public:
  explicit Worker(Shared& shared);

  Shared& shared() const { return *shared_; }
  net::HttpServer& server() { return server_; }
  Random& random() { return random_; }
  std::optional<discovery::Tokenizer>& tokenizer() { return tokenizer_; }

  const routing::RouteTable& table() const { return *table_; }
  const Access& access() const { return access_; }
  void replace(std::shared_ptr<const routing::RouteTable> table);
  void replace(Access access);
  Event replaced;

  // Shared rather than borrowed: a request can outlive its endpoint's place in the table.
  std::shared_ptr<net::HttpClient> client_for(const std::shared_ptr<routing::Endpoint>& endpoint);

 private:
  Shared* shared_;
  Random random_ = fresh_random();
  std::shared_ptr<const routing::RouteTable> table_ = std::make_shared<const routing::RouteTable>();
  Access access_;
  std::unordered_map<std::shared_ptr<routing::Endpoint>, std::shared_ptr<net::HttpClient>> clients_;
  std::optional<discovery::Tokenizer> tokenizer_;
  net::HttpServer server_;
};

}  // namespace drover::gateway
