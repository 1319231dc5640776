#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/backoff.h"

namespace drover::routing {

// One rule of an InferenceModelRewrite.
struct Rewrite {
  struct Target {
    std::string model;
    std::uint32_t weight = 1;

    bool operator==(const Target&) const = default;
  };

  std::string name;                 // Of the resource.
  std::vector<std::string> models;  // Empty to match every model.
  std::vector<Target> targets;      // Never empty, and at least one has a weight.
  std::string watch;  // "NAMESPACE/TOKEN" if someone wants its targets' errors counted.

  const std::string& choose(Random& random) const;
  bool operator==(const Rewrite&) const = default;
};

// What a pool's InferenceObjectives, InferenceModelRewrites and InferenceModels say.
struct PoolRules {
  std::vector<Rewrite> rewrites;  // Oldest resource first, and then in its order.
  std::map<std::string, std::int32_t, std::less<>> objectives;        // Priorities by name.
  std::map<std::string, std::int32_t, std::less<>> model_priorities;  // By the client's `model`.

  // An exact match comes before a catch-all. Null if there is neither.
  const Rewrite* rewrite_for(std::string_view model) const;

  // The objective's if it exists, else the model's, else 0.
  std::int32_t priority_of(std::string_view objective, std::string_view model) const;

  bool operator==(const PoolRules&) const = default;
};

// A model that scales to zero. Its pool offers it even with no pod, and a request wakes it.
struct Standby {
  std::string model;
  std::string full_name;  // Every use of the pool is reported under this.
  Duration patience{};

  bool operator==(const Standby&) const = default;
};

// What a pool's resources say, apart from its endpoints.
struct PoolTraits {
  PoolRules rules;
  std::string picker_service;      // The name in its `endpointPickerRef`.
  bool h2c = false;                // Only the picker can serve it.
  bool target_pod_header = false;  // An LLMServerPool, whose gateway reads `target-pod`.
  std::optional<Standby> standby;

  bool operator==(const PoolTraits&) const = default;
};

}  // namespace drover::routing
