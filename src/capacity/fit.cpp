#include "capacity/fit.h"

#include "api/node_fit.h"
#include "base/text.h"

namespace drover::capacity::managed {
namespace {

using Requirements = std::span<const api::NodeRequirement>;

bool all_on_key_match(Requirements requirements, const std::string& key,
                      const kube::Labels& labels) {
  return std::ranges::all_of(
      requirements, [&](const auto& each) { return each.key != key || each.matches(labels); });
}

}  // namespace

api::Taint reserved_taint() { return {.key = std::string(keys::reserved), .effect = "NoSchedule"}; }

api::Toleration reserved_toleration() {
  return {.key = std::string(keys::reserved), .operator_ = "Exists"};
}

const api::Taint* untolerated(const PodShape& pod, std::span<const api::Taint> taints) {
  return api::untolerated(pod.tolerations, taints);
}

std::string label_obstacle(const PodShape& pod, const kube::Labels& labels, std::string_view name) {
  return api::label_obstacle(pod.node_selector, pod.affinity.node_affinity, labels, name);
}

std::string taint_obstacle(const PodShape& pod, std::span<const api::Taint> taints) {
  return api::taint_obstacle(pod.tolerations, taints);
}

std::string room_obstacle(const PodShape& pod, const api::ResourceList& total,
                          const api::ResourceList& allocatable) {
  for (const auto& [name, needed] : total) {
    const Quantity has = api::amount_of(allocatable, name);
    if (needed > has && (name == "pods" || api::amount_of(pod.requests, name) > Quantity()))
      return fmt::format("has {} of {} and needs {}", has.text(), name, needed.text());
  }
  return "";
}

bool fits_alone(const Shape& pod, const api::ResourceList& allocatable) {
  return room_obstacle(*pod, pod->requests, allocatable).empty();
}

api::ResourceList requests_of(std::span<const Shape> pods) {
  api::ResourceList total{{"pods", Quantity(std::ssize(pods))}};
  for (const Shape& pod : pods) api::add_amounts(total, pod->requests);
  return total;
}

bool is_provider_key(std::string_view key) {
  const auto parts = cut(key, "/");
  return parts &&
         std::ranges::any_of(std::array{"karpenter", "kubernetes", "k8s", "amazonaws.com",
                                        "azure.com", "google.com", "gke.io"},
                             [&](const char* word) { return parts->first.contains(word); });
}

std::vector<std::vector<api::NodeRequirement>> alternatives_of(const PodShape& pod) {
  std::vector<std::vector<api::NodeRequirement>> alternatives;
  const auto& terms = pod.affinity.node_affinity.required.node_selector_terms;
  alternatives.reserve(terms.size());
  for (const api::NodeTerm& term : terms) alternatives.push_back(term.match_expressions);
  if (alternatives.empty()) alternatives.emplace_back();
  for (auto& alternative : alternatives) {
    for (const auto& [key, value] : pod.node_selector)
      alternative.push_back({.key = key, .values = {value}});
  }
  return alternatives;
}

std::optional<std::string> value_meeting(const std::string& key, Requirements some,
                                         Requirements more) {
  // If any value will do, then so will a listed one, a bound's neighbour, or one that nobody lists.
  std::vector<std::string> candidates;
  for (const Requirements list : {more, some}) {
    for (const api::NodeRequirement& each : list) {
      if (each.key != key) continue;
      candidates.append_range(each.values);
      const auto bound =
          each.values.size() == 1 ? parse_number<std::int32_t>(each.values[0]) : std::nullopt;
      if (!bound) continue;
      candidates.push_back(std::to_string(std::int64_t{*bound} + 1));
      candidates.push_back(std::to_string(std::int64_t{*bound} - 1));
    }
  }
  candidates.emplace_back("any");
  for (std::string& value : candidates) {
    const kube::Labels labels{{key, value}};
    if (all_on_key_match(some, key, labels) && all_on_key_match(more, key, labels))
      return std::move(value);
  }
  return std::nullopt;
}

bool could_meet(const kube::Labels& labels, Requirements offered, Requirements wanted,
                const std::function<bool(std::string_view)>& provider_sets) {
  return std::ranges::all_of(wanted, [&](const api::NodeRequirement& each) {
    const std::string& key = each.key;
    if (labels.contains(key)) return each.matches(labels);
    if (all_on_key_match(offered, key, {}) && all_on_key_match(wanted, key, {})) return true;
    return (std::ranges::contains(offered, key, &api::NodeRequirement::key) ||
            provider_sets(key)) &&
           value_meeting(key, offered, wanted).has_value();
  });
}

}  // namespace drover::capacity::managed
