#pragma once

#include <map>
#include <string>

#include "base/async.h"
#include "evaluation/options.h"
#include "kube/informer.h"
#include "kube/lease.h"

// What must hold before Drover touches a job, in a cluster that may have been set up without it.
namespace drover::evaluation {

// Returns once we have every right without which a job would be left half done.
Task<> wait_for_rights(kube::Client& client, const Options& options);

// Tells from its leader's Lease, in any namespace, whether TrustyAI's operator runs.
class Rival {
 public:
  explicit Rival(kube::Client& client);

  Task<> wait_absent();
  Task<> wait_present();

 private:
  void note(const kube::Lease* before, const kube::Lease* after);
  Instant present_until() const;

  kube::Informer<kube::Lease> leases_;
  std::map<kube::Key, Instant> expiries_;
  Event changed_;
  kube::Subscription subscription_;
  TaskGroup following_;
};

}  // namespace drover::evaluation
