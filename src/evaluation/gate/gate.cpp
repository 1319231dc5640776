#include "evaluation/gate/gate.h"

#include "evaluation/gate/reconciler.h"

namespace drover::gate {
namespace {

Task<> lead(kube::Manager& manager, discovery::ReplicaRoster& routers) {
  Reconciler reconciler(manager, routers);
  co_await reconciler.run();
}

Task<> until_there_is_a_gate(kube::Informer<api::QualityGate>& gates) {
  co_await gates.wait_synced();
  Event changed;
  const auto subscription =
      gates.on_change([&](const auto&, const auto&) { changed.notify_all(); });
  while (gates.size() == 0) co_await changed.wait();
}

}  // namespace

Gates::Gates(kube::Manager& manager, discovery::ReplicaRoster& routers, Metrics& metrics,
             Duration lease)
    : campaign_(manager, metrics, {routers.ns(), "drover-gates"}, lease) {
  task_.spawn(lead_when_elected(manager, routers));
}

Task<> Gates::lead_when_elected(kube::Manager& manager, discovery::ReplicaRoster& routers) {
  co_await until_there_is_a_gate(manager.optional_informer<api::QualityGate>());
  co_await campaign_.run([&] { return lead(manager, routers); });
}

Task<> Gates::resign() {
  task_.cancel();
  return campaign_.release();
}

}  // namespace drover::gate
