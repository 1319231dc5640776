#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kube/controller.h"
#include "kube/events.h"
#include "kube/informer.h"
#include "kube/leader.h"

namespace drover::kube {

struct ManagerOptions {
  std::string name = "drover.dev/controller";  // Reported in Events.
  std::string identity = unique_identity();
  std::string ns;                           // The only namespace to watch, if not empty.
  std::optional<ElectionOptions> election;  // If set, controllers run only while we lead.
  Duration sync_timeout = 2min;
  Duration drain_timeout = 10s;
};

// Owns the informers that all parts share, and the controllers, on one loop.
class Manager {
 public:
  class Wiring;

  explicit Manager(Client& client, ManagerOptions options = {});

  Client& client() { return *client_; }
  EventRecorder& events() { return events_; }
  const std::string& identity() const { return options_.identity; }

  // The one informer of this kind. A scope narrows it for everyone, so only the first call may
  // bring a new one. One that is added while the manager runs starts at once.
  template <Kind T>
  Informer<T>& informer(std::optional<Scope> scope = std::nullopt) {
    if (Reflector* known = find(codec_of<T>(), scope)) return static_cast<Informer<T>&>(*known);
    auto made = std::make_shared<Informer<T>>(*client_, narrowed(std::move(scope)));
    adopt(codec_of<T>(), made);
    return *made;
  }

  // The same, for a kind that we can do without if we may not read it.
  template <Kind T>
  Informer<T>& optional_informer(std::optional<Scope> scope = std::nullopt) {
    Informer<T>& found = informer<T>(std::move(scope));
    found.make_optional();
    return found;
  }

  // Controllers are added before `run`.
  template <Kind T>
  Wiring controller(std::string name, Informer<T>& primary, ControllerOptions options = {});

  // One whose keys are not those of a kind, so that only `Controller::wake` brings a pass.
  Controller& controller(std::string name, Controller::Reconcile reconcile);

  // Starts the informers, and the controllers once every cache has synced and we lead. It returns
  // after `stop`, or with an error if controllers exist and a cache does not sync in time or the
  // Lease is lost; the process should then exit. Informers go on until the manager is destroyed.
  Task<Result<>> run();

  // Has `run` finish the passes under way, write the last Events and release the Lease.
  void stop();

  bool synced() const;
  Task<> wait_synced();
  bool controllers_running() const { return controllers_running_; }

 private:
  struct Shared {
    const Codec* codec;
    std::shared_ptr<Reflector> informer;
  };

  Reflector* find(const Codec& codec, const std::optional<Scope>& scope) const;
  Scope narrowed(std::optional<Scope> scope) const;
  void adopt(const Codec& codec, std::shared_ptr<Reflector> informer);
  Task<> wait_stopped();
  Task<> prepare(Result<>& outcome);
  Task<> run_controllers();
  Task<> hold_lease(Result<>& outcome);

  Client* client_;
  ManagerOptions options_;
  EventRecorder events_;
  std::optional<LeaderElection> election_;
  std::vector<Shared> informers_;
  Cache no_objects_;
  std::list<Controller> controllers_;
  bool started_ = false;
  bool stopping_ = false;
  bool controllers_running_ = false;
  Event stop_asked_;
  TaskGroup background_;
};

// Says what wakes a controller, besides changes to its own kind.
class Manager::Wiring {
 public:
  Wiring(Manager& manager, Controller& controller, Resource primary)
      : manager_(&manager), controller_(&controller), primary_(primary) {}

  // A change to a child wakes the object that controls it.
  template <Kind Child>
  Wiring& owns() {
    controller_->watch_children(manager_->informer<Child>().cache(), primary_);
    return *this;
  }

  // `mapper` takes a `const Other&`, old and new in turn, and gives a vector of Keys to wake.
  template <Kind Other, class Mapper>
  Wiring& watches(Mapper mapper) {
    controller_->watch(manager_->informer<Other>().cache(),
                       [mapper](const AnyObject& object) { return mapper(*object.as<Other>()); });
    return *this;
  }

  // `reconciler` has `Task<ApiResult<Next>> reconcile(Key)`, and is kept as long as the manager.
  template <class Reconciler>
  Controller& run(Reconciler reconciler) {
    controller_->set_reconciler([reconciler = std::move(reconciler)](Key key) mutable {
      return reconciler.reconcile(std::move(key));
    });
    return *controller_;
  }

 private:
  Manager* manager_;
  Controller* controller_;
  Resource primary_;
};

template <Kind T>
Manager::Wiring Manager::controller(std::string name, Informer<T>& primary,
                                    ControllerOptions options) {
  ensure(!started_, "controllers are added before the manager runs");
  return {*this, controllers_.emplace_back(std::move(name), primary.cache(), options), T::resource};
}

}  // namespace drover::kube
