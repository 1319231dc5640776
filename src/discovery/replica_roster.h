#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "discovery/replica_report.h"
#include "kube/listeners.h"
#include "kube/manager.h"

namespace drover::discovery {

// The controllers' view of the routers. A replica counts for as long as its Lease exists, and a
// roster that has seen a Lease stay unchanged for its whole duration deletes that version of it.
// So no clocks are compared, all rosters agree, and one whose watch is stale buries nobody.
class ReplicaRoster {
 public:
  using Changes = kube::Listeners<>;

  // `ns` is where the routers keep their Leases.
  ReplicaRoster(kube::Manager& manager, std::string ns);
  ReplicaRoster(const ReplicaRoster&) = delete;
  ReplicaRoster& operator=(const ReplicaRoster&) = delete;

  const std::string& ns() const { return leases_->scope().ns; }

  // False before the first list, and if we may not read Leases. An empty roster then says nothing.
  bool is_informed() const { return leases_->synced() && !leases_->forbidden(); }
  std::size_t size() const { return members_.size(); }

  // The sum over all replicas, by the model's full name.
  std::map<std::string, routing::Demand> demand() const;

  // When any replica last had a request for each on-demand adapter, if that was lately.
  std::map<std::string, Instant> last_uses() const;

  // For each model that scales to zero and was used lately: the sum, and the least idle time.
  std::map<std::string, routing::ElasticUse> elastic_use() const;
  bool has_waiters_for_a_wake() const;
  bool serves(std::string_view ns) const;  // Whether any replica does.

  // For one target of a watched rewrite, over the replicas that live.
  routing::Outcomes outcomes(std::string_view key) const;

  std::map<std::string, ConsoleContact> contacts() const;  // By the Lease's name.

  // The pickers that serve every namespace: as last seen, and as the API server has them now.
  std::set<net::HostPort> pickers() const;
  Task<kube::ApiResult<std::set<net::HostPort>>> read_pickers();

  // Whether every replica has finished the drain, or there is none. Call it only once the
  // annotation is written. A yes comes from the API server, since the watch could miss a newcomer.
  Task<kube::ApiResult<bool>> is_drained(kube::Key pod, std::string token);

  // For a replica that comes, goes or reports something new. A bare heartbeat is no change.
  [[nodiscard]] Changes::Handle on_change(std::function<void()> call) {
    return changes_.add(std::move(call));
  }

 private:
  struct Member {
    kube::Ref lease;
    ReplicaReport report;
    Instant reported;
    Instant presumed_dead;
  };

  // One list, for all who ask in the same turn of the loop.
  struct Reading {
    std::optional<kube::ApiResult<std::vector<ReplicaReport>>> reports;
    Event done;
  };

  Task<> fill(std::shared_ptr<Reading> reading);
  void observe(const kube::Lease* before, const kube::Lease* after);
  Task<kube::ApiResult<std::vector<ReplicaReport>>> read_reports();
  Task<> collect_the_dead();
  Task<> wait_out_outage();

  kube::Client* client_;
  kube::Informer<kube::Lease>* leases_;
  std::map<std::string, Member> members_;
  Changes changes_;
  Event joined_;
  kube::Subscription subscription_;
  std::shared_ptr<Reading> next_reading_;
  TaskGroup readings_;
  TaskGroup collector_;
};

}  // namespace drover::discovery
