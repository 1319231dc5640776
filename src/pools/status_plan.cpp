#include "pools/status_plan.h"

namespace drover::pools {
namespace {

// What the CRDs of other projects fill in for a controller that never comes.
bool is_placeholder(const kube::Condition& condition) {
  return condition.type == "Ready" && condition.status == "Unknown" &&
         condition.reason == "Pending";
}

}  // namespace

std::optional<Write> plan_status(const discovery::Resolution::Judged& judged, WallTime time) {
  const auto& [attachment, verdict] = judged;
  if (!attachment.conditions) return std::nullopt;
  kube::Conditions conditions = *attachment.conditions;
  std::erase_if(conditions, is_placeholder);
  kube::set_condition(conditions,
                      {.type = "Accepted",
                       .status = verdict.accepted() ? "True" : "False",
                       .reason = verdict.reason,
                       .message = verdict.message,
                       .observed_generation = attachment.generation},
                      time);
  if (conditions == *attachment.conditions) return std::nullopt;

  Write write{.verb = Write::Verb::patch_status,
              .target = attachment.ref,
              .intent = fmt::format("{} {}", attachment.generation, verdict.message)};
  write.body.set_at_pointer("/status/conditions", kube::encode(conditions));
  if (!verdict.accepted())
    write.notice = {kube::Notice::Type::warning, verdict.reason, "Attach", verdict.message};
  return write;
}

}  // namespace drover::pools
