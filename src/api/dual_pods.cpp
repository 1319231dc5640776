#include "api/dual_pods.h"

#include <fmt/format.h>

#include "base/text.h"

namespace drover::api::dual {

std::string Requester::text() const { return fmt::format("{} {}", uid, name); }

std::optional<Requester> requester_in(const kube::Labels& annotations) {
  const auto parts = cut(kube::value_of(annotations, binding), " ");
  if (!parts) return std::nullopt;
  return Requester{parts->first, parts->second};
}

}  // namespace drover::api::dual
