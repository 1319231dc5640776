#include "overview/pod.h"

#include <algorithm>

#include "actuation/pods/marks.h"
#include "base/loop.h"
#include "base/text.h"
#include "kube/json_text.h"
#include "kube/requests.h"
#include "net/client.h"
#include "workload/dual.h"

namespace drover::overview {
namespace {

constexpr Duration log_timeout = 5s;
constexpr std::size_t most_log_bytes = 1U << 20U;
constexpr std::int64_t most_gpus_of_a_pod = 1024;

bool container_has_stumbled(const models::ContainerStatus& container) {
  const auto& [waiting, running, ended] = container.state;
  return (waiting && waiting->reason.contains("Image")) ||
         (ended && ended->reason != "Completed") || container.last_state.terminated;
}

}  // namespace

std::span<const boost::json::value> items_at(const boost::json::value& value,
                                             std::string_view pointer) {
  const boost::json::value* found = kube::find_at(value, pointer);
  if (found == nullptr || !found->is_array()) return {};
  return {found->get_array().data(), found->get_array().size()};
}

Result<Pod> Pod::read(const boost::json::value& object) {
  auto decoded = kube::decode<models::Pod>(object);
  if (!decoded) return Failure(decoded.error());
  Pod pod{std::move(*decoded)};
  pod.is_requester = pod.metadata.annotations.contains(actuation::annotation::server_patch) ||
                     pod.metadata.annotations.contains(actuation::annotation::server_config);
  for (const auto* list : {&pod.status.init_container_statuses, &pod.status.container_statuses}) {
    for (const auto& container : *list) pod.restarts += container.restart_count;
  }
  for (const auto& container : pod.status.init_container_statuses) {
    if (!container.ready && !container.state.waiting && !container.state.terminated)
      pod.running_init = container.name;
  }
  pod.slim();
  return pod;
}

bool Pod::is_launcher() const {
  return metadata.labels.contains(actuation::label::launcher_config);
}

bool Pod::provides() const {
  return !is_requester &&
         (is_launcher() || is_provider() || metadata.labels.contains(actuation::label::sleeping) ||
          metadata.annotations.contains(actuation::annotation::requester));
}

bool Pod::sleeps() const {
  return provides() && !metadata.annotations.contains(actuation::annotation::requester);
}

bool Pod::takes_requests() const {
  return is_ready() && !is_requester && label(actuation::label::sleeping) != "true";
}

std::int32_t Pod::gpus() const {
  std::int64_t count = 0;
  for (const auto& [name, amount] : requests) {
    if (workload::is_accelerator(name))
      count += std::clamp<std::int64_t>(amount.units(), 0, most_gpus_of_a_pod);
  }
  return static_cast<std::int32_t>(count);
}

bool Pod::has_stumbled() const {
  return std::ranges::any_of(status.init_container_statuses, container_has_stumbled) ||
         std::ranges::any_of(status.container_statuses, container_has_stumbled);
}

std::string Pod::why_unscheduled() const {
  const kube::Condition* scheduled = kube::find_condition(status.conditions, "PodScheduled");
  if (scheduled == nullptr || scheduled->status != "False") return "";
  const std::string& verdict = scheduled->message;
  const std::size_t end =
      std::min(verdict.find(" preemption:"), verdict.find(" no new claims to deallocate"));
  return verdict.substr(0, end);
}

std::string Pod::last_words() const {
  for (const models::ContainerStatus& container : status.container_statuses) {
    if (const auto& end = container.last_exit(); end && !trim(end->message).empty())
      return std::string(trim(end->message));
  }
  return "";
}

Task<std::string> fetch_log(kube::Transport* transport, LogSource source, int lines) {
  std::string log;
  const auto path = kube::object_path(models::Pod::resource, source.pod, "log");
  if (!path) co_return log;
  const net::Request request{
      .target = fmt::format("{}?limitBytes={}{}{}{}", *path, most_log_bytes,
                            kube::parameter("container", source.container),
                            kube::parameter("previous", source.previous ? "true" : ""),
                            kube::parameter("tailLines", lines > 0 ? std::to_string(lines) : ""))};
  auto reply = co_await transport->send(request, log_timeout);
  if (!reply || (*reply)->status != 200) co_return log;
  const Instant deadline = now() + log_timeout;
  while (log.size() < most_log_bytes) {
    const auto piece = co_await (*reply)->read(deadline);
    if (!piece || piece->empty()) break;
    log += *piece;
  }
  co_return log;
}

}  // namespace drover::overview
