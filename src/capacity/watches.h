#pragma once

#include "api/namespace.h"
#include "capacity/decide.h"
#include "kube/manager.h"

namespace drover::capacity::managed {

// All that a pass reads, and when the next is due.
class Watches {
 public:
  Watches(kube::Manager& manager, Duration batch);
  Watches(const Watches&) = delete;
  Watches& operator=(const Watches&) = delete;

  // Why the caches cannot be trusted to be whole, or "".
  std::string blind_spot() const;
  World snapshot();
  void set_catalog(std::shared_ptr<const Catalog> catalog);
  bool has_catalog() const { return catalog_ != nullptr; }

  // Returns once something has changed, but not before `earliest`, or else at `latest`. New pods
  // set both aside: their batch decides.
  Task<> until_due(Instant earliest, Instant latest);

  // Whether, since the snapshot, the cache has held that claim. It may be gone again.
  bool has_shown(const std::string& claim_uid) const { return shown_claims_.contains(claim_uid); }
  Event& changed() { return changed_; }

  kube::Informer<Pod>& pods;
  kube::Informer<api::NodeClaim>& claims;

 private:
  template <class T>
  kube::Informer<T>& followed(kube::Informer<T>& informer);
  void note_change();
  void note_pod(const Pod* before, const Pod* after);

  Duration batch_;
  bool dirty_ = true;
  Instant batch_idle_ = never;
  Instant batch_full_ = never;
  Event changed_;
  std::set<std::string> shown_claims_;
  std::shared_ptr<const Catalog> catalog_;
  std::vector<const kube::Reflector*> all_;
  std::vector<kube::Subscription> subscriptions_;
  kube::Informer<api::Node>& nodes_;
  kube::Informer<api::NodePool>& pools_;
  kube::Informer<api::OpenModel>& models_;
  kube::Informer<DaemonSet>& daemon_sets_;
  kube::Informer<PodBudget>& pod_budgets_;
  kube::Informer<api::Namespace>& namespaces_;
};

}  // namespace drover::capacity::managed
