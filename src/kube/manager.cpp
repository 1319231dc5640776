#include "kube/manager.h"

#include <algorithm>

namespace drover::kube {

Manager::Manager(Client& client, ManagerOptions options)
    : client_(&client),
      options_(std::move(options)),
      events_(client, options_.name, options_.identity) {}

Scope Manager::narrowed(std::optional<Scope> scope) const {
  Scope result = std::move(scope).value_or(Scope());
  if (result.ns.empty()) result.ns = options_.ns;
  return result;
}

Reflector* Manager::find(const Codec& codec, const std::optional<Scope>& scope) const {
  const auto found = std::ranges::find(informers_, &codec, &Shared::codec);
  if (found == informers_.end()) return nullptr;
  ensure(!scope || narrowed(scope) == found->informer->scope(), "a kind has one scope");
  return found->informer.get();
}

void Manager::adopt(const Codec& codec, std::shared_ptr<Reflector> informer) {
  if (started_) background_.spawn(informer->run());
  informers_.push_back({&codec, std::move(informer)});
}

Controller& Manager::controller(std::string name, Controller::Reconcile reconcile) {
  ensure(!started_, "controllers are added before the manager runs");
  Controller& added = controllers_.emplace_back(std::move(name), no_objects_);
  added.set_reconciler(std::move(reconcile));
  return added;
}

bool Manager::synced() const {
  return std::ranges::all_of(informers_,
                             [](const Shared& each) { return each.informer->synced(); });
}

Task<> Manager::wait_synced() {
  // NOLINTNEXTLINE(modernize-loop-convert): the vector may grow while we wait.
  for (std::size_t i = 0; i < informers_.size(); ++i)
    co_await informers_[i].informer->wait_synced();
}

Task<> Manager::run() {
  ensure(!std::exchange(started_, true), "a manager runs once");
  for (const Shared& each : informers_) background_.spawn(each.informer->run());
  TaskGroup tasks;
  tasks.spawn(run_controllers());
  co_await events_.run();
}

Task<> Manager::run_controllers() {
  co_await wait_synced();
  TaskGroup running;
  for (Controller& controller : controllers_) running.spawn(controller.run());
  co_await running.join();
}

}  // namespace drover::kube
