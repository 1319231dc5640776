#include "routing/query.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace drover::routing {
namespace {

constexpr std::size_t longest_fairness_id = 128;
constexpr double longest_ttft_target_ms = 86'400'000;

bool may_be_control(std::string_view name) {
  constexpr std::array<std::string_view, 5> starts{"x-llm-", "x-gate", "x-slo-", "prefer",
                                                   "x-drov"};
  return std::ranges::any_of(
      starts, [&](auto start) { return equals_ignoring_case(name.substr(0, 6), start); });
}

bool prefers_available(std::string_view prefer) {
  return std::ranges::any_of(split(prefer, ','), [](std::string_view preference) {
    return equals_ignoring_case(trim(preference.substr(0, preference.find(';'))), "if-available");
  });
}

}  // namespace

std::string_view first_header(std::span<const net::Header> headers, std::string_view name) {
  const auto found = std::ranges::find_if(
      headers, [&](const net::Header& header) { return equals_ignoring_case(header.name, name); });
  return found == headers.end() ? std::string_view() : found->value;
}

std::string_view Query::header(std::string_view name) const { return first_header(headers, name); }

Controls read_controls(std::span<const net::Header> headers) {
  // Most requests have none of them.
  if (std::ranges::none_of(headers, may_be_control, &net::Header::name)) return {};
  const auto either = [&](std::string_view newer, std::string_view older) {
    const std::string_view value = first_header(headers, newer);
    return value.empty() ? first_header(headers, older) : value;
  };
  Controls controls{
      .objective = either("x-llm-d-inference-objective", "x-gateway-inference-objective"),
      .model_rewrite = either("x-llm-d-model-name-rewrite", "x-gateway-model-name-rewrite"),
      .only_if_cached = prefers_available(first_header(headers, "prefer")),
      .spare = equals_ignoring_case(first_header(headers, priority_header), "lowest")};
  const std::string_view tenant =
      either("x-llm-d-inference-fairness-id", "x-gateway-inference-fairness-id");
  if (!tenant.empty()) controls.fairness_id = truncate(tenant, longest_fairness_id);
  const auto ms = parse_number<double>(either("x-llm-d-slo-ttft-ms", "x-slo-ttft-ms"));
  if (ms && *ms >= 0 && *ms <= longest_ttft_target_ms)
    controls.ttft_target = from_seconds(*ms / 1000);
  return controls;
}

bool is_routing_header(std::string_view name) {
  constexpr std::array<std::string_view, 7> names{"x-gateway-destination-endpoint",
                                                  "x-gateway-destination-endpoint-served",
                                                  "x-prefiller-host-port",
                                                  "x-encoder-hosts-ports",
                                                  "x-data-parallel-host-port",
                                                  "x-kv-cache-source-host-port",
                                                  "target-pod"};
  return std::ranges::any_of(names, [&](auto other) { return equals_ignoring_case(name, other); });
}

}  // namespace drover::routing
