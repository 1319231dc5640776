#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "local/pod.h"

// The values that variables and files can take from Secrets, ConfigMaps and the pod itself.
// Errors name the source and the key, and never a value.
namespace drover::local {

struct SourceName {
  enum class Kind : std::uint8_t { config_map, secret };

  Kind kind = Kind::config_map;
  std::string name;

  std::string text() const;
  auto operator<=>(const SourceName&) const = default;
};

using SourceKeys = std::map<std::string, std::string>;
using SourceData = std::map<SourceName, SourceKeys>;  // Lacks the sources that do not exist.

// All that values are taken from.
struct Surroundings {
  const Pod* pod = nullptr;
  std::string pod_ip;
  ResourceList allocatable;  // The node's, which stands in for limits that are not set.
  SourceData sources;
};

// Null if it is optional and does not exist.
Result<const SourceKeys*> find_source(const Surroundings& around, const SourceName& source,
                                      bool optional);

// Nothing if it is optional and does not exist. `container` is the default for a resource's value.
Result<std::optional<std::string>> resolve_value(const Surroundings& around,
                                                 const ValueSource& from,
                                                 std::string_view container);

}  // namespace drover::local
