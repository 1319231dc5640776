#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kube/labels.h"

// The marks of dual pods that `actuation` shares with other parts. docs/actuation.md explains them.
namespace drover::api::dual {

// On a requester.
inline constexpr std::string_view patch = "dual-pods.llm-d.ai/server-patch";
inline constexpr std::string_view status = "dual-pods.llm-d.ai/status";
inline constexpr std::string_view replace_at = "drover.dev/replace-at";
inline constexpr std::string_view gpus_by_uuid = "drover.dev/gpus-by-uuid";
inline constexpr std::string_view sleep_level = "drover.dev/sleep-level";

// On a provider. The first is a label.
inline constexpr std::string_view sleeping = "dual-pods.llm-d.ai/sleeping";
inline constexpr std::string_view binding = "dual-pods.llm-d.ai/requester";
inline constexpr std::string_view port = "drover.dev/serving-port";
inline constexpr std::string_view drain_prefix = "drover.dev/drain.sleep-";
inline constexpr std::string_view slept_at = "drover.dev/slept-at";
inline constexpr std::string_view awake_labels = "drover.dev/awake-labels";

// On both.
inline constexpr std::string_view gpus = "dual-pods.llm-d.ai/accelerators";
// A digest of the provider: an annotation of the requester, and a label of the provider itself.
inline constexpr std::string_view engine = "drover.dev/engine";

// Where a namespace keeps the token of its requesters and launchers.
inline constexpr std::string_view token_secret = "drover-actuation";
inline constexpr const char* token_variable = "DROVER_ACTUATION_TOKEN";

// What the `binding` annotation holds.
struct Requester {
  std::string_view uid;
  std::string_view name;

  std::string text() const;
};

// From a provider's annotations. Nothing while it is unbound.
std::optional<Requester> requester_in(const kube::Labels& annotations);

}  // namespace drover::api::dual
