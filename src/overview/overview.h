#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kube/codec.h"

// The whole cluster at a glance. `kube::encode` of an Overview is what `drover status -o json`
// prints, and docs/status.md describes. Its text is users' own: escape it wherever it is shown.
namespace drover::overview {

// Worst first, which is the order of every list.
enum class State : std::uint8_t {
  failing,   // Nothing serves, and waiting will not mend it.
  degraded,  // It serves, but less than is wanted, or a change is stuck.
  starting,
  running,  // An evaluation or a rollout that is under way.
  serving,
  asleep,   // Its next request wakes or loads it.
  stopped,  // On purpose.
  done,
};
BOOST_DESCRIBE_ENUM(State, failing, degraded, starting, running, serving, asleep, stopped, done)

// What every entry has.
struct Entry {
  std::string ns;  // Empty for nodes and claims.
  std::string name;
  State state = State::starting;
  std::string reason;   // One CamelCase word, where there is something to tell.
  std::string message;  // At most 1,000 bytes.
  std::optional<WallTime> created;

  static void describe(kube::Fields<Entry>& field) { field(&Entry::ns).named("namespace"); }
};
BOOST_DESCRIBE_STRUCT(Entry, (), (ns, name, state, reason, message, created))

struct Replica {
  std::string pod;  // Of dual pods, the provider once there is one.
  std::string node;
  std::string flavor;
  bool ready = false;
  std::int32_t gpus = 0;
  std::int32_t restarts = 0;
};
BOOST_DESCRIBE_STRUCT(Replica, (), (pod, node, flavor, ready, gpus, restarts))

struct Model : Entry {
  // "Playground"; or "Service" or "InferencePool", for one that nothing of ours has made.
  std::string kind;
  std::string served_name;  // Clients send it, or NAMESPACE::it. Only its pods know a pool's.
  std::string engine;       // The runtime's name.
  std::int32_t ready = 0;
  std::int32_t wanted = 0;
  std::int32_t sleepers = 0;
  std::int32_t running = 0;  // Requests, as the routers last reported them.
  std::int32_t waiting = 0;
  std::vector<Replica> replicas;
};
BOOST_DESCRIBE_STRUCT(Model, (Entry),
                      (kind, served_name, engine, ready, wanted, sleepers, running, waiting,
                       replicas))

struct Adapter : Entry {
  std::string base_model;
  bool on_demand = false;
  std::int32_t wanted = 0;
  std::vector<std::string> pods;  // Where it is loaded.
};
BOOST_DESCRIBE_STRUCT(Adapter, (Entry), (base_model, on_demand, wanted, pods))

struct Sleeper : Entry {  // Its name is its pod's.
  std::string model;      // A Playground's name, an InferenceServerConfig's, or else the pod's.
  std::string node;
  std::vector<std::string> gpus;  // UUIDs or indexes, where they are known.
  std::optional<WallTime> since;
};
BOOST_DESCRIBE_STRUCT(Sleeper, (Entry), (model, node, gpus, since))

// An engine on a node, or any other pod that holds GPUs there.
struct Occupant : Entry {  // Its name is its pod's.
  std::string model;       // Empty for a pod that is none of ours.
  std::int32_t gpus = 0;
  // Places in its node's `gpus`. Kubernetes does not say which GPU a pod got, so only dual pods
  // are where they really are, and others fill the free places.
  std::vector<std::int32_t> slots;
  std::vector<std::string> adapters;
};
BOOST_DESCRIBE_STRUCT(Occupant, (Entry), (model, gpus, slots, adapters))

struct Gpu {
  std::string id;      // Its UUID or index, if a dual pod has told.
  bool taken = false;  // By an occupant that is not asleep.
};
BOOST_DESCRIBE_STRUCT(Gpu, (), (id, taken))

struct Node : Entry {
  std::string gpu_type;
  std::string instance_type;
  std::string claim;  // The NodeClaim that bought it.
  bool simulated = false;
  std::vector<Gpu> gpus;  // At most 256.
  std::vector<Occupant> occupants;
};
BOOST_DESCRIBE_STRUCT(Node, (Entry), (gpu_type, instance_type, claim, simulated, gpus, occupants))

struct Claim : Entry {
  std::string pool;
  std::string instance_type;
  std::string zone;
  std::string capacity_type;
  std::string node;
  std::optional<double> price;  // For an hour, as planned.
};
BOOST_DESCRIBE_STRUCT(Claim, (Entry), (pool, instance_type, zone, capacity_type, node, price))

struct Score {
  std::string task;
  std::string metric;
  double value = 0;
  std::optional<double> standard_error;
  std::optional<double> baseline;  // A gate's.
};
BOOST_DESCRIBE_STRUCT(Score, (), (task, metric, value, standard_error, baseline))

struct Evaluation : Entry {
  std::string model;
  std::vector<std::string> tasks;
  std::string pod;
  // Of the step that is under way.
  std::string step;
  std::int64_t done = 0;
  std::int64_t total = 0;
  std::string remaining;      // "0:01:05"
  std::vector<Score> scores;  // At most 100.
};
BOOST_DESCRIBE_STRUCT(Evaluation, (Entry),
                      (model, tasks, pod, step, done, total, remaining, scores))

struct Gate : Entry {
  std::string model;
  std::string candidate;
  std::int32_t weight = 0;  // The candidate's share of the traffic, in percent.
  std::vector<Score> scores;
};
BOOST_DESCRIBE_STRUCT(Gate, (Entry), (model, candidate, weight, scores))

struct Router : Entry {  // Its name is its Lease's.
  std::string picker;    // HOST:PORT
  std::int32_t running = 0;
  std::int32_t waiting = 0;
};
BOOST_DESCRIBE_STRUCT(Router, (Entry), (picker, running, waiting))

struct Controller : Entry {  // Its name is its component's, such as "models".
  std::string leader;
};
BOOST_DESCRIBE_STRUCT(Controller, (Entry), (leader))

// A kind that could not be read, so that what depends on it is missing or less exact.
struct Gap {
  std::string resource;  // "nodes", "playgrounds.inference.llmaz.io"
  std::string reason;    // "NotInstalled", "Forbidden", "Partial", "Unreadable" or "Failed"
  std::string message;
};
BOOST_DESCRIBE_STRUCT(Gap, (), (resource, reason, message))

struct Overview {
  std::int32_t version = 1;
  WallTime time;
  std::string ns;  // Empty for all namespaces.
  std::vector<Model> models;
  std::vector<Adapter> adapters;
  std::vector<Sleeper> sleepers;
  std::vector<Node> nodes;
  std::vector<Claim> claims;
  std::vector<Evaluation> evaluations;
  std::vector<Gate> gates;
  std::vector<Router> routers;
  std::vector<Controller> controllers;
  std::vector<Gap> gaps;

  // These lists are written even if empty. Within an entry, empty fields are left out.
  static void describe(kube::Fields<Overview>& field);
};
BOOST_DESCRIBE_STRUCT(Overview, (),
                      (version, time, ns, models, adapters, sleepers, nodes, claims, evaluations,
                       gates, routers, controllers, gaps))

struct Objects;
Overview summarize(const Objects& objects);

}  // namespace drover::overview

extern template const drover::kube::Codec& drover::kube::codec_of<drover::overview::Overview>();
