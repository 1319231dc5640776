#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kube/selector.h"
#include "routing/table.h"

namespace drover::discovery {

struct Adapter {
  routing::AdapterOffer offer;
  std::optional<kube::LabelSelector> selector;
};

// The managed adapters, and the pools that offer each.
class AdapterBook {
 public:
  using PodLabels = std::vector<const kube::Labels*>;

  // Both say whether anything changed.
  bool set(const std::string& ns, Adapter adapter);
  bool remove(const std::string& ns, const std::string& name);

  // Gives each pool its adapters, and takes their names out of the engines' own lists.
  // The pools are sorted by namespace and name, and `labels[i]` are those of pool i's members.
  void apply_to(std::span<routing::PoolView> pools, std::span<const PodLabels> labels);

 private:
  struct Entry {
    std::shared_ptr<const routing::AdapterOffer> offer;
    std::optional<kube::LabelSelector> selector;
    // Those that have had a pod for it. They go on offering it while their pods are replaced.
    std::set<std::string> pools;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  static void hide_managed(routing::PoolView& pool, const Entries& entries);
  static void offer(Entries& entries, std::span<routing::PoolView> pools,
                    std::span<const PodLabels> labels);

  std::map<std::string, Entries> namespaces_;
};

}  // namespace drover::discovery
