#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kube/manager.h"

namespace drover::pools {

// A patch or a removal takes effect only on the version of its target that was seen.
struct Write {
  enum class Verb : std::uint8_t { create, patch, patch_status, remove };

  Verb verb = Verb::patch;
  kube::Ref target;
  boost::json::value body;
  std::string intent;                  // What it is for, if the body also holds a time.
  std::vector<kube::Ref> relies_on;    // It is dropped if one of these is no longer as seen.
  std::optional<kube::Notice> notice;  // An Event for the target, if this replica's write lands.
};

// Carries out the plans of a controller that has no leader. Of several replicas that plan the same
// write, one wins and the others do nothing. Replicas that disagree, as two versions of Drover may,
// undo each other ever more rarely.
class Writer {
 public:
  explicit Writer(kube::Manager& manager) : manager_(&manager) {}

  // All that one namespace needs. A write that fails does not hold up the others.
  Task<kube::ApiResult<kube::Next>> perform(std::string ns, std::vector<Write> writes);

 private:
  struct Made {
    std::string intent;
    Instant again_at;
    Backoff pause{1s, 5min};
  };
  struct Memory {
    std::map<std::string, Made> made;          // By target.
    std::map<std::string, Instant> forbidden;  // By kind: when to try again.
    // A conflict can come with no change to show for it, as over a ResourceQuota's count.
    bool met_conflict = false;
    Backoff after_conflict{200ms, 5min};
  };

  static Instant earliest(const Memory& memory, const Write& write);
  Task<kube::ApiResult<>> send(const Write& write);
  Task<kube::ApiResult<>> attempt(Memory& memory, const Write& write);

  kube::Manager* manager_;
  std::map<std::string, Memory> namespaces_;
};

}  // namespace drover::pools
