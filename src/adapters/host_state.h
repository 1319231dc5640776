#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "adapters/pod_traits.h"
#include "adapters/setback.h"

namespace drover::adapters {

template <class T>
using ByName = std::map<std::string, T, std::less<>>;

// How busy an engine has been lately.
struct Measure {
  bool known = false;  // It has a metrics page.
  double latency = 0;  // Mean seconds in the queue and in inference.
  double throughput = 0;
};

// All that is known of one pod's engine, and what is being done there. Names are the engine's.
struct HostState {
  enum class Contact : std::uint8_t { unknown, answering, silent };
  struct Delivered {
    std::string digest;
    std::uint32_t rank = 0;
    Instant when;
  };
  struct Leaving {
    std::vector<std::string> tokens;  // Of its drains.
    bool recorded = false;            // On the pod, where it outlives us.
    bool stuck = false;               // An unload has failed, so its slot cannot be counted on.
  };

  bool lists(std::string_view name) const { return inventory.adapters.contains(name); }
  bool is_sglang() const { return traits.labelled_sglang || inventory.says_sglang; }
  bool serves(std::string_view model) const;
  bool uses_sidecar(const artifacts::Source& source) const;
  std::uint32_t max_rank() const;  // 0 if it is unknown.
  std::size_t slots(bool for_on_demand) const;

  // How many adapters it will hold once all that is under way is done. On vLLM a second name for
  // the same weights does not count, since only those in use stay in memory.
  std::size_t committed() const;

  // The names of a ModelAdapter's weights that it lists.
  std::vector<std::string> names_of(std::string_view adapter) const;

  std::string pod;
  PodTraits traits;
  bool ready = false;
  bool marked = false;  // We have loaded something there.

  Contact contact = Contact::unknown;
  Instant unknown_since;  // Ahead of now while it waits its turn to be asked.
  Trouble silence;
  bool ever_listed = false;
  engine::Inventory inventory;                 // Its last word.
  std::set<std::string, std::less<>> renamed;  // The adapters that it lists with a digest.
  std::uint32_t refused_above = 0;

  std::set<std::string, std::less<>> loading;
  ByName<Leaving> leaving;
  ByName<Delivered> delivered;  // Our loads that it still lists.
  ByName<Instant> doubts;       // Loads that may yet land, until then.
  ByName<Setback> setbacks;

  std::optional<Measure> measure;
  Instant measure_asked;
};

}  // namespace drover::adapters
