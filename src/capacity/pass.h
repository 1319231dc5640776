#pragma once

#include <deque>

#include "capacity/claims.h"
#include "capacity/decide.h"
#include "capacity/fit.h"
#include "workload/flavors.h"
#include "workload/marks.h"

// What the steps of `decide` share.
namespace drover::capacity::managed {

namespace marks = workload::marks;

// A node, a claim of ours, or both.
struct Host {
  std::string_view annotation(std::string_view key) const {
    return claim == nullptr ? "" : kube::value_of(claim->metadata.annotations, key);
  }
  bool is_emptying() const { return !annotation(keys::emptying).empty(); }
  bool is_idle() const { return pods.empty() && expected.empty(); }
  bool has_reached(std::string_view condition) const {
    return claim == nullptr || managed::has_reached(*claim, condition);
  }
  // A probe, of which nothing is known until it is launched.
  bool is_unknown() const { return !purchase.probe.empty() && !has_reached("Launched"); }

  // Why the pod would not fit beside the residents, even once the host has started, or "".
  std::string misfit(const Shape& pod) const;
  // Why one of its residents cannot be scheduled there yet, or "".
  std::string unreadiness(const PodShape& pod) const;

  std::string id;  // "claim/NAME" or "node/NAME"
  const api::NodeClaim* claim = nullptr;
  const api::Node* node = nullptr;
  Purchase purchase;
  std::string pool;   // As its label has it. A node of Karpenter's has one too.
  ExistingNode view;  // While it starts, as it is going to be.
  bool leaving = false;
  std::vector<const Pod*> pods;      // Bound to it, and no daemons.
  std::vector<const Pod*> expected;  // Promised, or released for it.
  std::vector<Report> news;          // For when its claim has been created.
};

struct Member {
  const Pod* pod;
  Shape shape;  // With our toleration.
  Host* host = nullptr;
};

// The pods of one replica that wait for us.
struct Request {
  bool is_seated() const { return std::ranges::all_of(members, &Member::host); }
  std::string_view model() const { return members[0].pod->label(marks::model); }

  std::vector<Member> members;
  workload::Flavors flavors;          // Never empty: a pod with none has one with no name.
  const Host* anchor = nullptr;       // Of one of its pods. It settles the flavor for the rest.
  std::string flavor;                 // Once it is known.
  std::optional<std::string> better;  // Why better flavors failed, if this pass found out.
  std::optional<std::string> no_capacity;
  bool dropped = false;  // It gives its hosts up, and starts again in the next pass.
};

struct Pass {
  Pass(const Settings& its_settings, const World& its_world, Memory remembered);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  void wake_by(WallTime time) { out.next_pass = std::min(out.next_pass, time); }
  // Whether that time has come. If not, a pass is due then.
  bool is_past(WallTime time);
  WallTime unchanged_since(const std::string& uid, std::size_t state);

  // An Event, unless the last pass had the same one.
  void tell(const kube::Ref& about, kube::Notice notice);
  // An empty value removes one. Gives null, and writes nothing, if they are so already.
  Write* annotate(const kube::Ref& target, const kube::ObjectMeta& metadata,
                  const kube::Labels& wanted);
  void avoid(const std::string& key, const std::string& why);
  // Set while we leave alone a pod whose writes have long been refused.
  const Rejections* unwritable(const std::string& uid);
  void doom(Host& host, const std::string& why);

  const api::NodePool* pool_named(std::string_view label) const;
  workload::Checked<workload::Flavors> flavors_of(const Pod& pod) const;
  Shape tolerant(PodShape shape);

  // The cluster as it stands, with no replicas yet. Its nodes are the hosts, in order.
  Problem problem() const;
  // Adds a host. Its claim is written last, once its pods are known.
  Host& buy(Order order, std::string_view seed, const kube::Labels& annotations);
  void seat(Member& member, Host& host);
  std::size_t launching() const;
  api::ResourceList capacity_in_use(const Source& source) const;

  const Settings& settings;
  const World& world;
  Memory before;  // Its promises, spells and Events, which this pass renews or lets go.
  Decision out;
  Memory& memory = out.memory;

  std::vector<Source> sources;
  std::vector<std::string> skipped_pools;  // Each with its reason.
  std::deque<Host> hosts;
  std::deque<api::NodeClaim> bought;
  ByName<Host*> by_claim;
  ByName<Host*> by_node;
  ByName<const Pod*> unbound;  // By UID.
  std::vector<Request> requests;
  std::set<std::string, std::less<>> let_down;  // The UIDs of pods whose claims have failed.
  std::multimap<std::size_t, Shape> shapes;
};

kube::Notice normal(std::string reason, std::string note);
kube::Notice warning(std::string reason, std::string note);

// Whether a machine with these labels is of that flavor.
bool has_flavor(const kube::Labels& labels, const api::Flavor& flavor);
// The one that the pod was given, or else the first that its host has. Null if there is none.
const api::Flavor* flavor_on(const Host& host, const Pod& pod, const workload::Flavors& flavors);
// The same for the pods of one LeaderWorkerSet group, and "" for any other pod.
std::string group_of(const Pod& pod);
// The keys of shortages. Nothing is bought for an owner whose pods the scheduler refuses, and such
// a pod, if it has no gate, is not planned for.
std::string owner_key(const Pod& pod);
inline std::string pod_key(const Pod& pod) { return "pod/" + pod.metadata.uid; }
WallTime startup_deadline(const Settings& settings, const Host& host);
void announce_purchase(const Request& request, const Member& member);
// Takes the request off its hosts, and gives up those that were only for it.
void drop(Pass& pass, Request& request);

// The steps, in order.
void survey_hosts(Pass& pass);
void gather_requests(Pass& pass);
void keep_promises(Pass& pass);
void provision(Pass& pass);
void settle_requests(Pass& pass);
void disrupt(Pass& pass);
void write_claims(Pass& pass);

// With no catalogue: whether the request must wait to see what a provider launches for one of the
// `refused` options, which the types seen so far cannot hold. It may buy that probe.
bool awaits_probe(Pass& pass, const Problem& problem, Request& request,
                  std::span<const Option> refused);

}  // namespace drover::capacity::managed
