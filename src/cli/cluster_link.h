#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/router.h"
#include "discovery/cluster_feed.h"
#include "discovery/replica_lease.h"
#include "discovery/replica_roster.h"

namespace drover::cli {

struct LinkFlags {
  void add_to(CLI::App& command);

  std::string kubeconfig;
  std::string context;
  Duration lease_duration = 15s;
  discovery::ClusterFeed::Options feed;
};

// Joins a router to a cluster: the pools that it reads, and the Lease that it keeps in `ns`. One
// with no door open routes nothing, and has neither.
class ClusterLink {
 public:
  ClusterLink(kube::Client& client, Router& router, const LinkFlags& flags, const std::string& ns,
              std::optional<net::HostPort> picker);
  ClusterLink(const ClusterLink&) = delete;
  ClusterLink& operator=(const ClusterLink&) = delete;
  ~ClusterLink();

  kube::Manager& manager() { return manager_; }
  discovery::ReplicaRoster& roster() { return roster_; }
  std::string lease_name() const { return lease_ ? lease_->key().name : ""; }

  // Runs the informers and the controllers that have been added, until it is cancelled.
  Task<> follow();

  // Opens the router's directory once the cluster has been read.
  Task<> open_directory();

  // Drains the router, and then gives up the Lease.
  Task<Result<>> leave();

 private:
  Router* router_;
  kube::Manager manager_;
  std::optional<discovery::ClusterFeed> feed_;
  discovery::ReplicaRoster roster_;
  std::optional<discovery::ReplicaLease> lease_;
  discovery::ReplicaRoster::Changes::Handle roster_changes_;
};

}  // namespace drover::cli
