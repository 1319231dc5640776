#pragma once

#include <functional>
#include <list>

#include "base/async.h"
#include "evaluation/kueue/view.h"
#include "kube/informer.h"

namespace drover::evaluation::kueue {

// Follows Kueue's objects in the best version that is served, whenever it is installed.
class Link {
 public:
  explicit Link(kube::Client& client);

  // Until cancelled. It calls `changed` when the state of views changes.
  Task<> run(std::function<void()> changed);

  View view(const kube::Key& job) const;

  // Asks the API server for the job's Workloads, and brings those of another operator into the
  // cache. Says whether there are any that the cache should show.
  Task<kube::ApiResult<bool>> look_up(kube::ObjectMeta job);

  kube::Store<Workload>& workloads() { return workloads_; }
  Catalog& catalog() { return catalog_; }

 private:
  Task<> follow(const std::function<void()>& changed);
  void settle(View::State state, std::string problem, const std::function<void()>& changed);

  kube::Client* client_;
  kube::Store<Workload> workloads_;
  kube::Index<Workload> by_job_;
  Catalog catalog_;
  View::State state_ = View::State::unknown;
  std::string problem_;
  std::string_view version_ = new_version;
};

// Whether a Workload of ours exists, as one can after its job has gone.
Task<bool> has_workloads(kube::Client& client);

}  // namespace drover::evaluation::kueue
