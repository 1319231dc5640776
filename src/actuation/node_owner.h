#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "actuation/edits.h"
#include "actuation/sleepers.h"
#include "actuation/surroundings.h"

namespace drover::actuation {

// Owns the requesters and providers of one node, in all namespaces. Each pod has a lane: a task
// that decides without suspending, takes one step, and looks again. So decisions on a node never
// overlap, and a slow call holds up only those who need its GPUs.
//
// Its pods are never older than our own last write to them.
class NodeOwner {
 public:
  struct StepCounts {
    std::uint64_t started = 0;
    std::uint64_t failed = 0;
    std::size_t running = 0;
  };

  NodeOwner(Commons& its_commons, std::string node);
  NodeOwner(const NodeOwner&) = delete;
  NodeOwner& operator=(const NodeOwner&) = delete;

  // An older version than the one it has is ignored.
  void learn(const PodPtr& pod);
  void forget(const std::string& uid);
  bool is_idle() const { return lanes_.empty(); }

  std::shared_ptr<const api::Node> node() const { return commons.nodes.get({"", name}); }
  Budgets budgets() const;
  void evict(const Sleeper& sleeper, std::string_view why);
  // Whether an instance's InferenceServerConfig has been edited since it was made.
  bool is_obsolete(const Provider& launcher, std::string_view id) const;

  // After each of these, whether it succeeds or not, the pod is as the API server has it.
  Task<Result<>> write(Edit edit);
  Task<Result<>> remove(PodPtr pod, kube::DeleteOptions options = {});
  Task<kube::ApiResult<>> create(json::object pod);
  Task<Result<>> refresh(PodPtr pod);

  Commons& commons;
  const std::string name;
  NodeState state;
  Event changed;  // Whatever a lane decides from.
  StepCounts counts;

 private:
  Result<> learn_reply(const json::value& pod);
  void learn_provider(const PodPtr& pod);
  void learn_requester(const PodPtr& pod);
  Task<> keep_budgets();
  void make_room(const Sleepers& sleepers, Timing& timing);

  std::set<std::string> buried_;  // Known to be gone, though the watch may still show them.
  Instant room_made_;
  TaskGroup lanes_;
  TaskGroup keeper_;
};

}  // namespace drover::actuation
