#pragma once

#include <cstdint>
#include <string_view>

#include "api/dual_pods.h"

// The names that the dual-pods protocol puts on objects. docs/actuation.md gives their meanings.
namespace drover::actuation {

inline constexpr std::string_view main_container = "inference-server";
inline constexpr std::string_view gpu_resource = "nvidia.com/gpu";
inline constexpr std::string_view protocol_prefix = "dual-pods.llm-d.ai/";
inline constexpr std::uint16_t launcher_port = 8001;

inline constexpr std::string_view token_secret = api::dual::token_secret;
inline constexpr std::string_view token_key = "token";
inline constexpr std::string_view token_variable = api::dual::token_variable;

namespace label {
inline constexpr std::string_view dual = "dual-pods.llm-d.ai/dual";
inline constexpr std::string_view instance = "dual-pods.llm-d.ai/instance";
inline constexpr std::string_view sleeping = api::dual::sleeping;
inline constexpr std::string_view launcher_config = "dual-pods.llm-d.ai/launcher-config-name";
inline constexpr std::string_view node_name = "dual-pods.llm-d.ai/node-name";
inline constexpr std::string_view stuck = "dual-pods.llm-d.ai/launcher-stuck";
inline constexpr std::string_view component = "app.kubernetes.io/component";
inline constexpr std::string_view hostname = "kubernetes.io/hostname";

inline constexpr std::string_view may_sleep = "drover.dev/may-sleep";
inline constexpr std::string_view sleeper_prefix = "sleepers.drover.dev/";
}  // namespace label

namespace annotation {
inline constexpr std::string_view server_patch = api::dual::patch;
inline constexpr std::string_view server_config = "dual-pods.llm-d.ai/inference-server-config";
inline constexpr std::string_view admin_port = "dual-pods.llm-d.ai/admin-port";
inline constexpr std::string_view status = api::dual::status;
inline constexpr std::string_view accelerators = api::dual::gpus;
inline constexpr std::string_view requester = api::dual::binding;
inline constexpr std::string_view nominal = "dual-pods.llm-d.ai/nominal";
inline constexpr std::string_view instance_id = "dual-pods.llm-d.ai/instance-id";
inline constexpr std::string_view server_port = "dual-pods.llm-d.ai/server-port";
inline constexpr std::string_view vllm_config = "dual-pods.llm-d.ai/vllm-config";
inline constexpr std::string_view routing_metadata = "dual-pods.llm-d.ai/isc-routing-metadata";
inline constexpr std::string_view template_hash =
    "dual-pods.llm-d.ai/launcher-populator-template-hash";
inline constexpr std::string_view node_hash = "dual-pods.llm-d.ai/launcher-config-hash";
inline constexpr std::string_view signature = "dual-pods.llm-d.ai/vllm-instance-signature";

inline constexpr std::string_view gpus_by_uuid = api::dual::gpus_by_uuid;
inline constexpr std::string_view awake_labels = api::dual::awake_labels;
inline constexpr std::string_view sleep_level = api::dual::sleep_level;
inline constexpr std::string_view any_port = "drover.dev/any-port";
inline constexpr std::string_view serving_port = api::dual::port;
inline constexpr std::string_view sleep_drain_prefix = api::dual::drain_prefix;
inline constexpr std::string_view slept_at = api::dual::slept_at;
inline constexpr std::string_view sleeper_limit = "drover.dev/sleeper-limit";
inline constexpr std::string_view gpu_sleeper_memory = "drover.dev/gpu-sleeper-memory";
inline constexpr std::string_view node_sleeper_memory = "drover.dev/node-sleeper-memory";
}  // namespace annotation

namespace finalizer {
inline constexpr std::string_view provider = "dual-pods.llm-d.ai/provider";
inline constexpr std::string_view requester = "dual-pods.llm-d.ai/requester";
}  // namespace finalizer

// Annotations of an instance in a launcher.
namespace instance_note {
inline constexpr std::string_view server_config = "isc-name";
inline constexpr std::string_view port = "inference-port";
}  // namespace instance_note

}  // namespace drover::actuation
