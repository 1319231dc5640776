#pragma once

#include <functional>

#include "base/async.h"
#include "evaluation/progress.h"
#include "kube/transport.h"

namespace drover::evaluation {

// Follows the log of one pod for as long as it exists. Each connection reads from the start, so
// nothing has to be remembered across a restart.
class LogFollower {
 public:
  // `changed` must not destroy the follower.
  LogFollower(kube::Transport& api, kube::Ref pod, std::function<void()> changed);
  LogFollower(const LogFollower&) = delete;
  LogFollower& operator=(const LogFollower&) = delete;

  // Says that the container has ended, which leaves 10 s to read the rest.
  void finish();

  const kube::Ref& pod() const { return pod_; }
  const Progress& progress() const { return shown_; }
  bool done() const { return done_; }

 private:
  Task<> run();
  Task<> keep_reading();
  Task<> lose_patience();
  Task<bool> read_once();

  kube::Transport* api_;
  kube::Ref pod_;
  std::function<void()> changed_;
  Progress shown_;
  bool ended_ = false;
  bool done_ = false;
  Event ending_;
  TaskGroup task_;
};

}  // namespace drover::evaluation
