#pragma once

#include <map>
#include <memory>

#include "evaluation/caches.h"
#include "evaluation/kueue/link.h"
#include "evaluation/log_follower.h"
#include "evaluation/metrics.h"
#include "evaluation/plan.h"

namespace drover::evaluation {

// Observes jobs and carries out their plans, for one term as the leader.
class Reconciler {
 public:
  Reconciler(kube::Manager& manager, kube::Transport& api, Caches& caches, JobMetrics& metrics);

  Task<> run();  // Until cancelled.

 private:
  // What is kept of a job between passes, until its run changes.
  struct Memory {
    std::string run;
    std::unique_ptr<LogFollower> log;
    std::size_t warnings_told = 0;
    std::optional<Refusal> refusal;
    Backoff refusals{1s, 30s};
    std::string no_claim;
    std::optional<WallTime> blocked_since;
    WallTime progress_due;
    std::string pod_version_read;  // Past the cache, which has yet to show it.
    bool workloads_looked_up = false;
  };
  // The versions that this pass's writes to one object have replaced, and the one they left.
  struct Trail {
    kube::Ref target;
    std::vector<std::string> replaced;
    std::string version;
  };
  using Trails = std::vector<Trail>;

  Task<kube::ApiResult<kube::Next>> reconcile(kube::Key key);
  Observed observe(const kube::Key& key) const;
  Memory& memory_of(const kube::Key& key, const Observed& seen);
  Task<kube::ApiResult<>> look_past_caches(Observed& seen, Memory& memory);
  void follow_log(Observed& seen, Memory& memory);
  Task<kube::ApiResult<>> carry_out(const Plan& todo, const Observed& seen, Memory& memory);
  Task<kube::ApiResult<>> perform(const Step& step, Trails& trails);
  void account_for(const Step& step, const Plan& todo, const Observed& seen, Memory& memory);
  static bool remember_refusal(const Step& step, const kube::ApiError& error, Memory& memory);
  Task<> catch_up(const Trails& trails);
  void wake_askers(const kube::AnyObject& before, const kube::AnyObject& after);
  void wake_queued();

  kube::Manager* manager_;
  kube::Transport* api_;
  Caches* caches_;
  JobMetrics* metrics_;
  kueue::Link kueue_;
  kube::Controller controller_;
  std::map<kube::Key, Memory> memories_;
  std::vector<kube::Subscription> subscriptions_;
};

}  // namespace drover::evaluation
