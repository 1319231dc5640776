#include "models/sleepers.h"

#include <algorithm>

#include "api/dual_pods.h"
#include "base/text.h"
#include "kube/json_text.h"
#include "workload/dual.h"

namespace drover::models {
namespace {

Problem trouble_of_pair(const Replica& replica, const Pod& requester, const ServiceSeen& seen) {
  if (replica.trouble && replica.trouble->message.contains(api::dual::token_secret)) {
    // `actuation` makes it for a namespace's first requester.
    if (seen.now < replica.created + seen.flavor_deadline) return std::nullopt;
    return workload::Objection{
        "ActuationMissing",
        fmt::format("nothing has made the Secret {}; run the component actuation",
                    api::dual::token_secret)};
  }
  if (replica.trouble) return replica.trouble;
  for (const auto& pod : seen.pods) {
    const auto binding = api::dual::requester_in(pod->metadata.annotations);
    if (!binding || binding->uid != requester.metadata.uid) continue;
    if (auto trouble = trouble_with(*pod)) return trouble;
  }
  if (const auto known = seen.failed_starts.find(requester.metadata.uid);
      known != seen.failed_starts.end())
    return known->second;
  // Without this, what it says is only what it waits for.
  const bool has_failed = requester.metadata.annotations.contains(api::dual::replace_at);
  if (!has_failed && seen.now < replica.created + seen.flavor_deadline) return std::nullopt;
  const auto status =
      kube::parse_json(kube::value_of(requester.metadata.annotations, api::dual::status));
  const std::string_view error = status ? kube::string_at(*status, "/Errors/0") : "";
  if (error.empty()) return std::nullopt;
  return workload::Objection{"ActuationFailed",
                             fmt::format("{}: {}", requester.metadata.name, truncate(error, 600))};
}

bool would_be_woken(const Pod& sleeper, const std::vector<Lane>& lanes) {
  return std::ranges::any_of(lanes, [&](const Lane& lane) {
    return lane.tier &&
           kube::string_at(lane.tier->worker, "/metadata/annotations/drover.dev~1engine") ==
               kube::value_of(sleeper.metadata.labels, api::dual::engine);
  });
}

}  // namespace

void note_providers(Lane& lane, const ServiceSeen& seen) {
  for (const auto& pod : seen.pods) {
    if (!pod->metadata.annotations.contains(api::dual::engine)) continue;
    const auto replica = std::ranges::find(lane.replicas, kube::ref(*pod), &Replica::pod);
    if (replica != lane.replicas.end()) replica->trouble = trouble_of_pair(*replica, *pod, seen);
  }
}

void plan_sleepers(ServicePlan& plan, const ServiceSeen& seen, std::optional<Duration> timeout) {
  for (const auto& pod : seen.pods) {
    if (!pod->is_asleep() || pod->metadata.deletion_timestamp) continue;
    const auto slept =
        parse_timestamp(kube::value_of(pod->metadata.annotations, api::dual::slept_at));
    const std::optional<WallTime> end =
        slept && timeout ? std::optional(*slept + *timeout) : std::nullopt;
    if (!would_be_woken(*pod, plan.lanes) || (end && *end <= seen.now)) {
      plan.dismissals.push_back(kube::ref(*pod));
    } else if (end) {
      plan.look_again = std::min(*end, plan.look_again.value_or(*end));
    }
  }
}

}  // namespace drover::models
