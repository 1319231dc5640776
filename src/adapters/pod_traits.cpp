#include "adapters/pod_traits.h"

#include <algorithm>

#include "api/dual_pods.h"
#include "base/text.h"
#include "engine/scraping.h"
#include "workload/marks.h"

namespace drover::adapters {
namespace {

constexpr std::uint16_t default_engine_port = 8000;

Sidecar sidecar_named(std::string_view container) {
  if (container == "drover-sidecar") return Sidecar::drover;
  return container == "aibrix-runtime" ? Sidecar::aibrix : Sidecar::none;
}

// The one that names a LoRA flag, or else the first that is no sidecar.
const api::Container& engine_container(const api::Pod& pod) {
  static const api::Container none;
  const api::Container* first = nullptr;
  for (const api::Container& container : pod.spec.containers) {
    if (sidecar_named(container.name) != Sidecar::none) continue;
    if (std::ranges::any_of(container.args, [](const auto& arg) { return arg.contains("lora"); }))
      return container;
    if (first == nullptr) first = &container;
  }
  return first != nullptr ? *first : none;
}

// The first that is a number above 0. Others, such as `$(PORT)`, say nothing.
template <class T>
T first_number(std::initializer_list<std::optional<std::string_view>> texts, T otherwise) {
  for (const auto& text : texts) {
    if (const T number = parse_number<T>(trim(text.value_or(""))).value_or(0)) return number;
  }
  return otherwise;
}

}  // namespace

std::optional<PodTraits> traits_of(const api::Pod& pod) {
  const kube::ObjectMeta& metadata = pod.metadata;
  // An ended pod's address may be another's by now.
  if (metadata.deletion_timestamp || pod.status.phase == "Succeeded" ||
      pod.status.phase == "Failed") {
    return std::nullopt;
  }
  const api::Container& engine = engine_container(pod);
  const auto annotation = [&](std::string_view key) {
    return kube::value_of(metadata.annotations, key);
  };
  const auto port = first_number(
      {kube::value_of(metadata.labels, workload::marks::engine_port), engine.flag("--port")},
      default_engine_port);
  PodTraits traits{.engine = {pod.status.pod_ip, port},
                   .labelled_sglang = engine::is_labelled_sglang(metadata.labels)};
  if (!net::SocketAddress::from_numeric(traits.engine)) return std::nullopt;

  for (const auto* containers : {&pod.spec.containers, &pod.spec.init_containers}) {
    for (const api::Container& container : *containers) {
      if (traits.sidecar == Sidecar::drover) break;
      if (const Sidecar found = sidecar_named(container.name); found != Sidecar::none)
        traits.sidecar = found;
    }
  }
  traits.sidecar_port =
      first_number({annotation(workload::marks::sidecar_port)}, traits.sidecar_port);

  traits.default_rank =
      engine.flag("--enable-lora") && !engine.flag("--max-lora-rank") && !engine.flag("--config");
  traits.max_rank =
      first_number({annotation("drover.dev/max-lora-rank"), engine.flag("--max-lora-rank")}, 0U);
  traits.slots =
      first_number({annotation(workload::marks::adapter_slots), engine.flag("--max-cpu-loras"),
                    engine.flag("--max-loaded-loras"), engine.flag("--max-loras")},
                   0U);
  return traits;
}

bool is_awake_and_ready(const api::Pod& pod) {
  const auto drain = pod.metadata.annotations.lower_bound(api::dual::drain_prefix);
  return api::is_serving(pod) &&
         kube::value_of(pod.metadata.labels, api::dual::sleeping) != "true" &&
         (drain == pod.metadata.annotations.end() ||
          !drain->first.starts_with(api::dual::drain_prefix));
}

std::optional<std::string> direct_path(const artifacts::Source& source) {
  using enum artifacts::Source::Scheme;
  if (source.scheme == local) return source.path;
  if (source.scheme == hub && source.revision.empty() && source.path.empty())
    return source.container;
  return std::nullopt;
}

}  // namespace drover::adapters
