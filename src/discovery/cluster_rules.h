#pragma once

#include <map>
#include <string>
#include <vector>

#include "discovery/cluster_shapes.h"

// Decides what one namespace's resources mean together. Routing and status both come from this, so
// they cannot disagree.
namespace drover::discovery {

struct Verdict {
  std::string reason;
  std::string message;

  bool accepted() const { return reason == "Accepted"; }
};

struct Resolution {
  struct Served {
    PoolShape shape;
    routing::PoolRules rules;

    bool operator==(const Served&) const = default;
  };
  struct Judged {
    Attachment attachment;
    Verdict verdict;
  };

  std::map<std::string, Served, std::less<>> pools;  // By name.
  std::vector<PoolShape> shadowed;                   // Their names went to pools of newer kinds.
  std::vector<Judged> attachments;                   // Oldest first.
};

// Both lists have newer kinds and versions first, which is how a clash of names is settled.
Resolution resolve(std::vector<PoolShape> pools, std::vector<Attachment> attachments);

// "InferencePool.inference.networking.k8s.io chat"
std::string title_of(const kube::Ref& object);

}  // namespace drover::discovery
