#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "api/pod.h"
#include "discovery/replica_drains.h"
#include "kube/store.h"
#include "routing/balancer.h"

namespace drover::discovery {

// Knows which of the drains on these pods this router has finished.
class DrainProgress {
 public:
  // `changed` is called when the answer may differ for a reason other than a request's end.
  DrainProgress(kube::Store<api::Pod>& pods, routing::Balancer& balancer,
                std::function<void()> changed);
  DrainProgress(const DrainProgress&) = delete;
  DrainProgress& operator=(const DrainProgress&) = delete;

  // Must be given every table that requests can be routed by.
  void track(const routing::RouteTable& table);

  // By `drain_id`.
  std::set<std::string> finished();

  // Whether we have seen every drain that this fresher copy of a pod has.
  bool knows_drains_of(const api::Pod& pod) const;

 private:
  struct Tracked {
    std::weak_ptr<routing::Endpoint> endpoint;
    bool listed = true;  // False once it has left the table, though requests may still run there.
  };

  bool is_clear(const Tracked& tracked, const Drain& drain);

  routing::Balancer* balancer_;
  std::function<void()> changed_;
  std::map<kube::Key, std::vector<Drain>> asked_;
  std::multimap<std::string, Tracked> endpoints_;  // By their pod's namespace/name.
  kube::Subscription subscription_;
};

}  // namespace drover::discovery
