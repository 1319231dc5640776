#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/backoff.h"
#include "discovery/tokenizer.h"
#include "net/grpc_server.h"
#include "picker/options.h"
#include "picker/stats.h"
#include "routing/balancer.h"

namespace drover::picker {

// What all workers share. Each member is immutable, or safe to use from any thread.
struct Shared {
  // Its name, as llm-d has it, unless there are many pools and so names may repeat.
  std::string_view pool_label(std::string_view key) const {
    return options.pool.empty() ? key : key.substr(key.find('/') + 1);
  }

  const Options options;
  routing::Balancer* balancer;
  Stats stats;
};

// One thread's share of the picker. Only that thread touches it, hence no locks: the control thread
// builds each table and posts it to every worker.
class Worker {
 public:
  // Told when the picker stops taking new streams.
  struct Watcher : IntrusiveHook {
    virtual ~Watcher() = default;
    virtual void on_shutdown() = 0;
  };

  explicit Worker(Shared& shared);

  Shared& shared() const { return *shared_; }
  const Options& options() const { return shared_->options; }
  net::GrpcServer& server() { return server_; }
  Random& random() { return random_; }
  discovery::Tokenizer* tokenizer() { return tokenizer_ ? &*tokenizer_ : nullptr; }

  const routing::RouteTable& table() const { return *table_; }
  const routing::PoolRoutes* find_pool(std::string_view key) const;
  void replace(std::shared_ptr<const routing::RouteTable> table);
  Event replaced;

  void watch(Watcher& watcher) { watchers_.push_back(watcher); }
  void announce_shutdown();

 private:
  std::unique_ptr<net::GrpcHandler> handler_for(const net::GrpcHead& head, net::GrpcCall& call);

  Shared* shared_;
  Random random_ = fresh_random();
  std::shared_ptr<const routing::RouteTable> table_ = std::make_shared<const routing::RouteTable>();
  std::optional<discovery::Tokenizer> tokenizer_;
  IntrusiveList<Watcher> watchers_;
  net::GrpcServer server_;
};

}  // namespace drover::picker
