#pragma once

#include <functional>
#include <map>
#include <optional>

#include "adapters/service_plan.h"
#include "api/pod.h"
#include "kube/catch_up.h"
#include "kube/manager.h"

namespace drover::adapters {

// Has each adapter's Service and slice follow its status. It is a controller of its own, so that no
// status waits for them.
class Services {
 public:
  struct Caches {
    kube::Store<api::ModelAdapter>& adapters;
    kube::Store<api::Pod>& pods;
    kube::Informer<api::Service>& services;
    kube::Informer<AdapterSlice>& slices;
  };

  // `changed` is called with an adapter whose trouble is new or gone.
  Services(kube::Client& client, Caches caches, std::function<void(const kube::Key&)> changed);

  Task<> run() { return controller_.run(); }
  void wake(const kube::Key& adapter) { controller_.wake(adapter); }

  std::optional<Trouble> trouble_of(const api::ModelAdapter& adapter) const;

 private:
  ServiceSeen observe(const api::ModelAdapter& adapter) const;
  Task<kube::ApiResult<kube::Next>> reconcile(kube::Key key);
  Task<kube::ApiResult<>> perform(ChildWrite write);
  bool is_worth_telling(const kube::Key& key, const kube::ApiError& error);
  void set_trouble(const kube::Key& key, std::optional<Trouble> trouble);

  kube::Client* client_;
  Caches caches_;
  std::function<void(const kube::Key&)> changed_;
  // Slices of an adapter's name without our label: AIBrix's, or a stranger's.
  std::map<kube::Key, api::EndpointSlice> unlabelled_;
  std::map<kube::Key, Trouble> troubles_;
  std::map<kube::Key, Instant> failing_since_;
  kube::CatchUp services_seen_;
  kube::CatchUp slices_seen_;
  kube::Controller controller_;
};

}  // namespace drover::adapters
