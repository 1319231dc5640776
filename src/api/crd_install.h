#pragma once

#include <cstdint>

#include "kube/client.h"

// Most of our CRDs have the names of other projects' own, which must never be overwritten: ours
// could be smaller, and would then prune their objects.
namespace drover::api {

// Annotates it with the version of Drover that defines it.
boost::json::value with_our_version(boost::json::value crd);

enum class CrdFate : std::uint8_t { installed, upgraded, unchanged, foreign, newer };

// Installs it if it is missing, and replaces one that this or an earlier Drover defined.
Task<Result<CrdFate>> install_unless_foreign(kube::Client& client, boost::json::value crd);

}  // namespace drover::api
