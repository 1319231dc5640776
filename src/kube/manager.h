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
  std::string ns;  // The only namespace to watch, if not empty.
};

// Owns the informers that all parts share, and the controllers that need no leader, on one loop.
class Manager {
 public:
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

  // Before `run`. Its keys are not those of a kind, so only `Controller::wake` brings a pass.
  Controller& controller(std::string name, Controller::Reconcile reconcile);

  // Starts the informers and the Events, and the controllers once every cache has synced. It runs
  // until cancelled, and informers go on until the manager is destroyed.
  Task<> run();

  bool synced() const;
  Task<> wait_synced();

 private:
  struct Shared {
    const Codec* codec;
    std::shared_ptr<Reflector> informer;
  };

  Reflector* find(const Codec& codec, const std::optional<Scope>& scope) const;
  Scope narrowed(std::optional<Scope> scope) const;
  void adopt(const Codec& codec, std::shared_ptr<Reflector> informer);
  Task<> run_controllers();

  Client* client_;
  ManagerOptions options_;
  EventRecorder events_;
  std::vector<Shared> informers_;
  Cache no_objects_;
  std::list<Controller> controllers_;
  bool started_ = false;
  TaskGroup background_;
};

}  // namespace drover::kube
