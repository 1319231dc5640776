#pragma once

#include <memory>
#include <optional>
#include <string>

#include "discovery/cluster_feed.h"
#include "discovery/replica_progress.h"
#include "discovery/replica_report.h"

namespace drover::discovery {

// Keeps this router's Lease, which tells the controllers its demand, its picker's address and the
// drains that it has finished. From construction until the Lease is written, and whenever it cannot
// be renewed, the balancer leaves alone the endpoints that may sleep.
class ReplicaLease {
 public:
  struct Options {
    std::string ns;                       // Where the routers keep their Leases.
    std::optional<net::HostPort> picker;  // As it listens. A wildcard becomes our own address.
    // Others wait this long for a renewal. We renew after a fifth, and trust it for two thirds.
    Duration duration = 15s;
    ConsoleContact contact;  // Its address is treated as the picker's is.
  };

  // It starts by itself once the feed has synced, and takes `Balancer::on_notable_change`.
  ReplicaLease(kube::Manager& manager, ClusterFeed& feed, routing::Balancer& balancer,
               Options options);
  ReplicaLease(const ReplicaLease&) = delete;
  ReplicaLease& operator=(const ReplicaLease&) = delete;
  ~ReplicaLease();

  // Must be given every table that the directory publishes.
  void track(const routing::RouteTable& table);

  // While any replica holds a request for a model at zero, it matters at once which are idle.
  void set_contention(bool contended);

  // As shutdown begins, so that gateways stop calling.
  void withdraw_picker();

  // Deletes the Lease, once no request is left. It waits at most 2 s for the API server.
  Task<> leave();

  const kube::Key& key() const { return key_; }

 private:
  Task<> run();
  ReplicaReport current_report();
  Task<> wait_for_news(const ReplicaReport& written, Instant heartbeat);
  Task<kube::ApiResult<>> renew(const ReplicaReport& report);
  Task<kube::ApiResult<>> catch_up();

  kube::Client* client_;
  ClusterFeed* feed_;
  routing::Balancer* balancer_;
  Options options_;
  kube::Key key_;
  std::string identity_;
  std::string trusted_uid_;  // Of the Lease since whose creation we have missed no drain.
  bool may_exist_ = false;
  bool has_standby_ = false;
  bool contended_ = false;
  std::set<std::string, std::less<>> watched_;  // By `outcome_key`.
  struct Signal;
  std::shared_ptr<Signal> news_;
  DrainProgress progress_;
  TaskGroup task_;
};

}  // namespace drover::discovery
