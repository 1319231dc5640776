#pragma once

#include <string_view>

// The labels and annotations through which the controllers meet. docs/models.md lists them.
namespace drover::workload::marks {

// Labels on pods.
inline constexpr std::string_view model = "llmaz.io/model-name";
inline constexpr std::string_view family = "llmaz.io/model-family-name";
inline constexpr std::string_view service = "drover.dev/service";    // On every pod of ours.
inline constexpr std::string_view workload = "drover.dev/workload";  // The same.
inline constexpr std::string_view serves = "drover.dev/serves";      // Not on workers.
inline constexpr std::string_view lora = "drover.dev/lora";

// What LeaderWorkerSet puts on its pods: three labels and an annotation.
inline constexpr std::string_view set_name = "leaderworkerset.sigs.k8s.io/name";
inline constexpr std::string_view group_index = "leaderworkerset.sigs.k8s.io/group-index";
inline constexpr std::string_view worker_index = "leaderworkerset.sigs.k8s.io/worker-index";
inline constexpr std::string_view group_size = "leaderworkerset.sigs.k8s.io/size";

// Annotations on pods: the flavors that were claimed, and those that its own workload may use.
inline constexpr std::string_view claimed_flavors = "llmaz.io/inference-service-flavors";
inline constexpr std::string_view flavors = "drover.dev/flavors";

// For `adapters`: a label of pods, and two annotations.
inline constexpr std::string_view engine_port = "model.aibrix.ai/port";
inline constexpr std::string_view sidecar_port = "drover.dev/sidecar-port";
inline constexpr std::string_view adapter_slots = "drover.dev/adapter-slots";

// The taint of the nodes that `capacity` buys.
inline constexpr std::string_view reserved = "drover.dev/reserved";

// The scheduling gate of a pod that waits for `capacity`.
inline constexpr std::string_view gate = "drover.dev/capacity";

// Set by `capacity` on a pod that it cannot place, to the reason, and removed when it can.
inline constexpr std::string_view no_capacity = "drover.dev/no-capacity";

// On a serving pod. `models` asks with `move_wanted`, and `capacity` grants or orders a move with
// the other two values. `models` then replaces the pod, or removes the mark if it cannot.
inline constexpr std::string_view move = "drover.dev/move";
inline constexpr std::string_view move_wanted = "wanted";
inline constexpr std::string_view move_to_better_flavor = "better-flavor";
inline constexpr std::string_view move_to_consolidate = "consolidation";

// What a Playground or a Service wishes for. `lora` is one of these too.
inline constexpr std::string_view served_name = "drover.dev/served-name";
inline constexpr std::string_view sleep = "drover.dev/sleep";
inline constexpr std::string_view token_secret = "drover.dev/token-secret";
inline constexpr std::string_view tolerations = "drover.dev/tolerations";
// On a Playground, a Service, a job or a gate: Secrets for the images of its pods.
inline constexpr std::string_view pull_secrets = "drover.dev/image-pull-secrets";

inline constexpr std::string_view do_not_disrupt = "karpenter.sh/do-not-disrupt";

}  // namespace drover::workload::marks
