#pragma once

#include <string_view>

// What the controller writes on objects for its own use. docs/evaluation.md lists them.
namespace drover::evaluation::marks {

// The label by which pods, claims and Workloads are watched. A job's own labels can replace
// TrustyAI's.
inline constexpr std::string_view watched = "drover.dev/evaluation";

inline constexpr std::string_view record = "drover.dev/evaluation-record";  // On a job.
inline constexpr std::string_view run = "drover.dev/evaluation-run";  // On a pod and a Workload.

inline constexpr std::string_view model = "drover.dev/model-identity";  // On a pod.

// On a pod, so that a status can be told from the pod alone.
inline constexpr std::string_view refused = "drover.dev/refused-permissions";
inline constexpr std::string_view no_resume = "drover.dev/cannot-resume";

}  // namespace drover::evaluation::marks
