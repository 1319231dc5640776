#pragma once

#include <cstdint>
#include <string>

#include "kube/client.h"
#include "overview/overview.h"

namespace drover::overview {

struct Reach {
  // `names` is only enough to tell what there is.
  enum class Depth : std::uint8_t { names, overview, explanations };

  std::string ns;    // Empty for all namespaces.
  std::string home;  // Drover's own, where its Leases are. If empty, they are looked for.
  Depth depth = Depth::overview;
};

// Lists each kind once, a page at a time, and keeps nothing. It fails only if the API server cannot
// be reached or does not know the user; other troubles are the overview's gaps.
Task<Result<Objects>> read_objects(kube::Client* client, Reach reach);
Task<Result<Overview>> read_overview(kube::Client* client, Reach reach);

}  // namespace drover::overview
