#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "actuation/pod.h"
#include "api/dual_pods.h"

// What a provider's metadata says of it. This is all that outlives a controller.
namespace drover::actuation {

namespace annotation {
// On a provider, like `slept_at`: the level that is about to be, or was, asked for.
inline constexpr std::string_view slept_level = "drover.dev/slept-level";
// On a provider: why its engine is being replaced.
inline constexpr std::string_view failed = "drover.dev/failed";
// On a requester that has failed: when it is deleted.
inline constexpr std::string_view replace_at = api::dual::replace_at;
}  // namespace annotation

using Gpus = std::vector<std::string>;

bool overlap(const Gpus& a, const Gpus& b);

struct Binding {
  std::string uid;
  std::string name;

  std::string text() const { return api::dual::Requester{uid, name}.text(); }
  // Short, and the same for every controller. It names drains and new providers.
  std::string digest() const;
  bool operator==(const Binding&) const = default;
};

// What a binding runs.
struct Tenancy {
  Binding requester;
  Gpus gpus;
  std::string instance;  // Empty in a direct provider.
  std::uint16_t port = 0;
  json::object create_body;
  kube::Labels labels;  // Those that route to it.
  kube::Labels annotations;

  std::string server_config() const;
};

struct Record {
  static Record of(const Pod& provider);

  int level_of(std::string_view instance) const;

  bool is_launcher = false;
  bool is_bound = false;
  Tenancy tenancy;            // An unbound direct provider has its GPUs and port here too.
  bool says_awake = false;    // D/sleeping is "false".
  bool says_asleep = false;   // It is "true".
  bool is_unbinding = false;  // It carries the drain of its present binding.
  // By instance, which is "" in a direct provider.
  kube::Labels slept_at;
  kube::Labels slept_level;
};

std::string drain_token(const Binding& binding);

}  // namespace drover::actuation
