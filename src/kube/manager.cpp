#include "kube/manager.h"

#include <algorithm>

#include "base/log.h"

namespace drover::kube {

Manager::Manager(Client& client, ManagerOptions options)
    : client_(&client),
      options_(std::move(options)),
      events_(client, options_.name, options_.identity) {
  if (options_.election) election_.emplace(client, options_.identity, *options_.election);
}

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

void Manager::stop() {
  stopping_ = true;
  stop_asked_.notify_all();
}

Task<> Manager::wait_stopped() {
  while (!stopping_) co_await stop_asked_.wait();
}

Task<Result<>> Manager::run() {
  ensure(!std::exchange(started_, true), "a manager runs once");
  for (const Shared& each : informers_) background_.spawn(each.informer->run());
  TaskGroup recording;
  recording.spawn(events_.run());

  Result<> outcome;
  if (!controllers_.empty()) co_await race(wait_stopped(), prepare(outcome));
  if (!outcome) co_return outcome;
  if (election_ && election_->leading()) {
    co_await race(hold_lease(outcome), run_controllers());
    controllers_running_ = false;
    co_await election_->release();
  } else {
    co_await run_controllers();
  }
  co_return outcome;
}

Task<> Manager::prepare(Result<>& outcome) {
  if (co_await with_deadline(now() + options_.sync_timeout, wait_synced())) {
    if (election_) co_await election_->acquire();
    co_return;
  }
  for (const Shared& each : informers_) {
    const Reflector& informer = *each.informer;
    if (informer.synced()) continue;
    outcome = fail(Cause::timeout, "could not list {} within {}: {}", informer.resource().plural,
                   format_duration(options_.sync_timeout),
                   informer.problem().empty() ? "no answer" : informer.problem());
  }
}

Task<> Manager::hold_lease(Result<>& outcome) { outcome = Failure(co_await election_->hold()); }

Task<> Manager::run_controllers() {
  TaskGroup running;
  TaskGroup draining;
  if (!stopping_) {
    for (Controller& controller : controllers_) running.spawn(controller.run());
    controllers_running_ = !controllers_.empty();
  }
  co_await wait_stopped();
  const Instant deadline = now() + options_.drain_timeout;
  for (Controller& controller : controllers_) draining.spawn(controller.drain());
  if (!co_await with_deadline(deadline, draining.join())) {
    log::warn("cancelled the passes that outlasted the shutdown");
  }
  running.cancel();
  controllers_running_ = false;
  co_await with_deadline(deadline, events_.flush());
}

}  // namespace drover::kube
