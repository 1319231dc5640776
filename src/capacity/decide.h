#pragma once

#include <set>

#include "api/namespace.h"
#include "api/open_model.h"
#include "capacity/ledger.h"
#include "capacity/settings.h"
#include "kube/events.h"

// One pass over the whole cluster, as a pure function.
namespace drover::capacity::managed {

template <class T>
using All = std::vector<std::shared_ptr<const T>>;

// Immutable, so a pass can run off the loop.
struct World {
  WallTime now;
  std::shared_ptr<const Catalog> catalog;  // Null if there is none.
  All<Pod> pods;
  All<api::Node> nodes;
  All<api::NodeClaim> claims;
  All<api::NodePool> pools;
  All<api::OpenModel> models;
  All<DaemonSet> daemon_sets;
  All<PodBudget> pod_budgets;
  All<api::Namespace> namespaces;
};

// Since when something has been as it is.
struct Spell {
  std::size_t state = 0;
  WallTime since;
};

// Writes to one pod that the API server has refused, with none accepted in between.
struct Rejections {
  WallTime first;
  WallTime last;
  std::string why;
};

// What one pass leaves the next. Only the ledger outlives the process: losing the rest costs time,
// and buys nothing twice.
struct Memory {
  Ledger ledger;
  ByName<std::shared_ptr<const api::NodeClaim>> unregistered;   // By UID, as last seen.
  std::vector<std::pair<api::NodeClaim, std::string>> refused;  // By the API server, and why.
  ByName<std::string> doomed;     // The UIDs of claims to delete, and why.
  ByName<std::string> promises;   // A waiting pod's UID, and its host's id.
  ByName<Spell> spells;           // By the UID of a claim, or of a released pod.
  ByName<Rejections> rejections;  // By UID.
  std::set<std::pair<std::string, kube::Notice>> told;
  WallTime next_search;  // For something to consolidate.
  std::size_t search_from = 0;
};

struct Report {
  kube::Ref about;
  kube::Notice notice;
};

struct Write {
  enum class Verb : std::uint8_t { create, patch, remove };

  Verb verb;
  kube::Ref target;
  boost::json::value body;      // The object, or a merge patch.
  std::string label;            // For metrics: a new claim's pool, or why one is removed.
  std::vector<Report> reports;  // For when it succeeds.
};

struct Tally {
  struct OfPool {
    std::size_t claims = 0;
    double price = 0;
  };

  std::size_t waiting = 0;
  std::size_t unplaced = 0;
  std::size_t ignored = 0;
  std::size_t shortages = 0;
  ByName<OfPool> pools;
};

struct Decision {
  std::vector<Write> writes;  // They may land in any order, or not at all.
  std::vector<Report> reports;
  WallTime next_pass;  // At the latest.
  Tally tally;
  Memory memory;
};

// The world must show every claim that has been created, or the memory must not know of it.
Decision decide(const Settings& settings, const World& world, Memory memory);

// Tells the next pass how a write to a pod ended. `error` is empty if it landed.
void note_outcome(Memory& memory, const Write& write, const std::string& error, WallTime now);

inline BackoffRange backoff_of(const Settings& settings) {
  return {settings.shortage_backoff, settings.max_shortage_backoff};
}

}  // namespace drover::capacity::managed
