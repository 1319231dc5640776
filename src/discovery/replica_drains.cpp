#include "discovery/replica_drains.h"

#include <fmt/ranges.h>

#include "base/text.h"

namespace drover::discovery {
namespace {

constexpr std::string_view drain_prefix = "drover.dev/drain.";

}  // namespace

std::string Drain::annotation_key() const { return std::string(drain_prefix) + token; }

std::vector<Drain> drains_of(const kube::ObjectMeta& pod) {
  std::vector<Drain> drains;
  for (const auto& [key, value] : pod.annotations) {
    if (!key.starts_with(drain_prefix)) continue;
    const std::vector<std::string_view> models = split(value, ',');
    drains.push_back({key.substr(drain_prefix.size()), {models.begin(), models.end()}});
  }
  return drains;
}

std::string drain_id(const kube::Key& pod, std::string_view token) {
  return fmt::format("{}/{}/{}", pod.ns, pod.name, token);
}

}  // namespace drover::discovery
