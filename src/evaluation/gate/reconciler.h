#pragma once

#include <map>
#include <string>

#include "discovery/replica_roster.h"
#include "evaluation/gate/objects.h"
#include "evaluation/gate/surroundings.h"
#include "kube/catch_up.h"

namespace drover::gate {

// Runs the gates for one term as leader.
class Reconciler {
 public:
  Reconciler(kube::Manager& manager, discovery::ReplicaRoster& routers);
  Reconciler(const Reconciler&) = delete;
  Reconciler& operator=(const Reconciler&) = delete;

  Task<> run();

 private:
  // All of it can be had again, so a new leader starts with none.
  struct Memory {
    std::map<std::string, std::vector<api::Score>> scores;  // By a job's UID and completion time.
    std::string token;
    RecentTraffic recent;
    std::optional<Obstacle> refusal;  // By the API server, of its last write.
  };

  Task<kube::ApiResult<kube::Next>> reconcile(kube::Key key);
  Task<kube::ApiResult<>> read_scores(const api::QualityGate& gate, const Trial& trial);
  Observed observe(const api::QualityGate& gate, const Trial& trial);
  Side side_of(const api::QualityGate& gate, const api::LMEvalJob& wanted);
  bool has_current_rewrite(const api::QualityGate& gate) const;
  Task<kube::ApiResult<>> write_rewrite(const api::QualityGate& gate);
  Task<kube::ApiResult<>> write_jobs(const api::QualityGate& gate, const Trial& trial);
  std::optional<Obstacle> missing_kind() const;

  kube::Manager* manager_;
  discovery::ReplicaRoster* routers_;
  kube::Informer<api::QualityGate>* gates_;
  kube::Informer<api::LMEvalJob>* jobs_;
  kube::Informer<api::InferenceModelRewrite>* rewrites_;
  Surroundings surroundings_;
  kube::CatchUp own_writes_;
  kube::CatchUp rewrite_writes_;
  std::map<kube::Key, Memory> memories_;
  kube::Controller controller_;
  discovery::ReplicaRoster::Changes::Handle reports_;
};

}  // namespace drover::gate
