#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "discovery/replica_report.h"
#include "overview/objects.h"

namespace drover::overview {

// Each has the Lease drover-NAME.
inline constexpr auto components = std::to_array<std::string_view>(
    {"models", "adapters", "actuation", "capacity", "evaluation", "gates"});

using Pods = std::vector<const Pod*>;

// What clients send as `model`.
std::string served_name_of(const api::Playground& playground);

// The name of the object of that kind that controls it, or "".
std::string_view owner_of(const kube::ObjectMeta& child, const kube::Resource& kind);

// Pointers to objects, by a namespace and a text.
template <class T>
class Lookup {
 public:
  void add(std::string_view ns, std::string_view text, const T& object) {
    if (!text.empty()) entries_[key_for(ns, text)].push_back(&object);
  }
  void add_by_name(const std::vector<T>& objects) {
    for (const T& object : objects) add(object.metadata.ns, object.metadata.name, object);
  }

  std::vector<const T*> all(std::string_view ns, std::string_view text) const {
    std::vector<const T*> objects;
    if (const auto found = entries_.find(key_for(ns, text)); found != entries_.end()) {
      for (const void* each : found->second) objects.push_back(static_cast<const T*>(each));
    }
    return objects;
  }
  // Null if there is none.
  const T* one(std::string_view ns, std::string_view text) const {
    const auto found = entries_.find(key_for(ns, text));
    return found == entries_.end() ? nullptr : static_cast<const T*>(found->second.front());
  }

 private:
  static std::string key_for(std::string_view ns, std::string_view text) {
    return std::string(ns).append("/").append(text);
  }

  std::map<std::string, std::vector<const void*>> entries_;  // Untyped, to be compiled once.
};

struct LiveRouter {
  const kube::Lease* lease;
  discovery::ReplicaReport report;
};

// How the objects point at each other. They must outlive it.
struct Index {
  explicit Index(const Objects& all);

  bool is_live(const kube::Lease& lease) const;
  // These two are false if Leases cannot be read.
  bool lacks_controller(std::string_view component) const;
  bool lacks_router(std::string_view ns) const;

  // The other half of a dual pod, or null.
  const Pod* provider_of(const Pod& requester) const;

  // Those with the first of a pool's or an adapter's labels, and so all that it may select.
  Pods candidates_for(std::string_view ns, const kube::Labels& wanted) const;
  Pods selected_by(const api::InferencePool& pool) const;

  // The newest on that object with one of the reasons, or null.
  const Warning* warning_on(const kube::ObjectMeta& object,
                            std::span<const std::string_view> reasons) const;

  Duration age_of(const kube::ObjectMeta& object) const;

  const Objects* objects;
  bool knows_pods;
  bool knows_nodes;
  bool knows_leases;

  Lookup<api::Playground> playgrounds;
  Lookup<api::Playground> playgrounds_serving;  // By served name.
  Lookup<api::InferenceService> services;
  Lookup<api::InferencePool> pools;
  Lookup<api::ModelAdapter> adapters;
  Lookup<api::ModelAdapter> adapters_on;  // By pod.
  Lookup<Job> jobs;
  Lookup<Pod> pods;
  Lookup<Pod> pods_of_service;
  Lookup<Pod> pods_labelled;  // By KEY=VALUE, for the first key of any selector.
  Lookup<Pod> providers;      // By their requester's UID.
  Lookup<Deployment> deployments_of_service;

  // These have no namespace.
  Lookup<api::OpenModel> models;
  Lookup<api::Node> nodes;
  Lookup<Pod> pods_on;  // By node.
  Lookup<api::NodeClaim> claims_of_node;
  Lookup<api::NodeClaim> claims_for;  // By pod's UID.
  Lookup<Warning> warnings;           // By UID.
  Lookup<kube::Lease> leaders;        // By component.

  std::vector<LiveRouter> routers;

 private:
  void add_pods();
  void add_leases();

  WallTime lease_clock_;
};

}  // namespace drover::overview
