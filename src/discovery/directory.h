#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "discovery/adapter_book.h"
#include "discovery/monitor.h"
#include "engine/doze.h"
#include "routing/table.h"

namespace drover::discovery {

// A pool as its source describes it: a list on the command line, or an InferencePool and its pods.
struct Pool {
  struct Member {
    std::string id;  // Equal for the same port of the same pod, in whichever pool.
    std::string name;
    net::Origin origin;
    routing::EndpointFacts facts;
    bool early =
        false;  // Its pod is not Ready, so it is used only once it has said that it is well.
  };

  std::string ns;
  std::string name;
  WallTime created;
  std::vector<Member> members;
  bool pods_starting = false;
  routing::PoolTraits traits;
};

// Monitors the members of all pools, and publishes a new route table whenever that would differ.
class Directory {
 public:
  using Publish = std::function<void(std::shared_ptr<const routing::RouteTable>)>;

  struct Options {
    routing::BareNamePolicy bare_names;
    Monitor::Options monitors;
  };

  Directory(routing::Balancer& balancer, Options options, Publish publish);

  void set_pool(const Pool& pool);
  void remove_pool(const std::string& ns, const std::string& name);

  void set_adapter(const std::string& ns, Adapter adapter);
  void remove_adapter(const std::string& ns, const std::string& name);

  // Says that every pool has been set. Nothing is published before, because a table of some pools
  // would give away the names of the others.
  void open();

  // Claims that other replicas or an earlier run made. They outrank our own.
  void adopt_claims(const routing::NameClaims& stored);
  const routing::NameClaims& claims() const { return claims_; }
  Event claims_changed;

 private:
  struct Departed {
    engine::Model model;
    Instant when;
  };
  struct Tracked {
    WallTime created;
    bool pods_starting = false;
    std::shared_ptr<const routing::PoolTraits> traits = routing::no_traits();
    std::vector<std::shared_ptr<Monitor>> monitors;
    std::map<std::string, Departed> departed;
    std::uint64_t picks = 0;  // Of its endpoints, when they were last looked at.
  };

  std::shared_ptr<Monitor> monitor_for(const Pool::Member& member);
  static Instant forget_departed(Tracked& pool);
  void invalidate();
  void rebuild();
  Task<> run();
  Task<> rouse_pools_in_use();

  routing::Balancer* balancer_;
  Options options_;
  Publish publish_;
  std::size_t crowd_ = 0;  // How many monitors there are.
  std::map<std::pair<std::string, std::string>, Tracked> pools_;
  engine::Turnstile turnstile_;
  StringMap<std::weak_ptr<Monitor>> monitors_;
  AdapterBook adapters_;
  routing::NameClaims claims_;
  bool open_ = false;
  bool pools_changed_ = false;  // Since the last table.
  bool was_complete_ = false;
  Instant next_rebuild_ = never;
  Event invalidated_;
  TaskGroup task_;
};

}  // namespace drover::discovery
