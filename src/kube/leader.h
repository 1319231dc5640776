#pragma once

#include <optional>
#include <string>

#include "base/backoff.h"
#include "kube/client.h"
#include "kube/lease.h"

namespace drover::kube {

// The host's name and a random suffix.
std::string unique_identity();

struct ElectionOptions {
  Key lease;
  Duration duration = 15s;        // Others take over a Lease that stays unchanged this long.
  Duration renew_deadline = 10s;  // We step down if no renewal succeeds for this long.
  Duration retry = 2s;
};

// Picks one leader among the processes that share a Lease. Only local clocks are trusted.
class LeaderElection {
 public:
  LeaderElection(Client& client, std::string identity, ElectionOptions options,
                 Random random = fresh_random());

  // Returns once we lead.
  Task<> acquire();

  // Renews the Lease, and returns why we lead no more. Nothing fences a deposed leader, so the
  // caller must then stop all writes at once.
  Task<Error> hold();

  // Lets another lead without a wait. Call it only after the writes have stopped.
  Task<> release();

  bool leading() const { return leading_; }

 private:
  Task<ApiResult<bool>> try_to_lead();
  Task<ApiResult<bool>> write(Lease lease);
  void observe(Lease lease);

  Client* client_;
  std::string identity_;
  ElectionOptions options_;
  Random random_;
  std::optional<Lease> seen_;
  Instant changed_at_;  // When we saw the record change.
  Instant renewed_at_;  // When our last successful write was sent.
  bool leading_ = false;
};

}  // namespace drover::kube
