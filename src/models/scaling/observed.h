#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "api/node.h"
#include "routing/booking.h"
#include "workload/flavors.h"

// What the scaler knows of the Playgrounds that scale to zero.
namespace drover::models::scaling {

using Gpus = std::set<std::string>;

// The pod of one replica.
struct Seat {
  // `refused` is for want of room. `leaving` still takes its room.
  enum class State : std::uint8_t { pending, refused, leaving, starting, serving };

  bool is_held() const { return state >= State::starting; }

  kube::Ref pod;
  State state = State::serving;
  std::string node;
  Gpus gpus;  // Empty if they are not known.
  api::ResourceList requests;
  std::int32_t priority = 0;
  std::shared_ptr<const api::SchedulingSpec> rules;  // Null if a quota refused the pod itself.
};

struct Sleeper {
  std::string node;
  Gpus gpus;
};

struct Tuning {
  Duration idle_timeout = 5min;
  Duration wake_timeout = 10min;
  Duration turn = 30s;
  std::int32_t requests_per_replica = 32;
};

struct Model {
  std::int32_t count(Seat::State state) const {
    return static_cast<std::int32_t>(std::ranges::count(seats, state, &Seat::state));
  }
  std::int32_t held() const { return count(Seat::State::starting) + count(Seat::State::serving); }
  bool is_busy() const { return use && use->waiting + use->running > 0; }
  bool is_only_spare() const { return is_busy() && use->only_spare; }
  bool is_awaited() const { return use && use->waiting > 0; }
  // Above one replica, an autoscaler decides.
  bool is_ours_to_shrink() const { return is_writable && (!has_autoscaler || replicas == 1); }

  kube::Key key;
  std::string name;  // Its full name, which another Playground may serve too.
  std::int32_t replicas = 0;
  std::int32_t most = 1;
  bool has_autoscaler = false;
  bool has_routers = true;  // Without any, silence says nothing.
  bool is_writable = true;  // False while a refused change waits to be tried again.
  Tuning tuning;
  std::optional<routing::ElasticUse> use;  // None if no router has had a request lately.
  workload::Flavors flavors;
  bool uses_devices = false;
  std::vector<Seat> seats;
  std::vector<Sleeper> sleepers;
};

// Where a ResourceQuota is what is short, the whole namespace stands in for a node.
inline std::string quota_of(const Model& model) { return "/" + model.key.ns; }

struct Machine {
  std::shared_ptr<const api::Node> node;
  api::ResourceList taken;  // By pods of ours that are no seats. Others' pods are not seen.
  Instant freed;            // When one of ours last left it.
};
using Machines = std::map<std::string, Machine, std::less<>>;

struct Observed {
  std::vector<Model> models;
  std::function<Machines()> machines;  // Called only when room is short.
  Instant now;
};

}  // namespace drover::models::scaling
