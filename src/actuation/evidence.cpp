#include "actuation/evidence.h"

#include <ranges>
#include <set>

#include "actuation/calls.h"
#include "actuation/faults.h"
#include "actuation/pods/marks.h"
#include "actuation/redaction.h"
#include "api/secret.h"
#include "base/text.h"
#include "kube/json_text.h"

namespace drover::actuation {
namespace {

constexpr Duration evidence_time = 2s;
constexpr std::size_t log_window = 16U << 10U;
constexpr std::size_t shortest_secret = 6;

// A line that was cut could begin with the end of a secret.
std::string without_first_line(std::string_view log) {
  return std::string(cut(log, "\n").value_or(std::pair("", "")).second);
}

void find_secret_names(const json::value& part, std::set<std::string>& names) {
  if (const json::array* list = part.if_array()) {
    for (const json::value& each : *list) find_secret_names(each, names);
  } else if (const json::object* members = part.if_object()) {
    for (const auto& [key, member] : *members) {
      if (key == "secretKeyRef" || key == "secretRef" || key == "secret")
        names.emplace(kube::string_at(member, "/name"));
      if (key == "secretName" && member.is_string()) names.emplace(member.get_string());
      find_secret_names(member, names);
    }
  }
}

// Everything that the pod gives its processes in confidence. False if some of it cannot be read.
Task<bool> learn_secrets(kube::Client& client, kube::Key pod, Redactor& redactor) {
  const auto whole = co_await client.get(Pod::resource, pod);
  if (!whole) co_return false;
  const json::value& spec = whole->at("spec");
  redactor.learn_all(spec);
  std::set<std::string> names;
  find_secret_names(spec, names);
  names.erase("");
  for (const std::string& name : names) {
    const kube::Key key{pod.ns, name};
    const auto secret = co_await client.get<api::Secret>(key);
    if (!secret && !secret.error().not_found()) co_return false;
    if (!secret) continue;
    for (const auto& [unused, value] : secret->data) {
      if (value.content.size() >= shortest_secret) redactor.add(value.content);
    }
  }
  co_return true;
}

Task<std::string> instance_log(Agent launcher, std::string id) {
  net::Request request{.target = instance_path(id) + "/log"};
  request.headers.emplace_back("Range", "bytes=0-0");
  const auto first = co_await launcher.fetch("get_instance_log", request);
  const auto range = cut(first ? first->head.get("content-range") : "", "/");
  const std::size_t size = range ? parse_number<std::size_t>(range->second).value_or(0) : 0;
  if (size == 0) co_return "";
  const std::size_t from = size - std::min(size, log_window);
  request.headers.back().second = fmt::format("bytes={}-{}", from, size - 1);
  const auto log = co_await launcher.call("get_instance_log", request);
  if (!log || log->size() > log_window) co_return "";
  co_return from == 0 ? *log : without_first_line(*log);
}

Task<std::string> container_log(kube::Transport& api, kube::Key pod, std::string container,
                                bool previous) {
  const net::Request request{
      .target =
          fmt::format("/api/v1/namespaces/{}/pods/{}/log?container={}&previous={}&tailLines=20",
                      pod.ns, pod.name, net::percent_encode(container), previous)};
  const auto reply = co_await api.send(request, evidence_time);
  if (!reply || (*reply)->status != 200) co_return "";
  std::string log;
  while (true) {
    const auto piece = co_await (*reply)->read(now() + evidence_time);
    if (!piece || piece->empty()) co_return log;
    log += *piece;
    if (log.size() > log_window) log = without_first_line(log.substr(log.size() - log_window));
  }
}

Task<std::string> last_words(Commons& commons, const Provider& provider) {
  const PodPtr pod = provider.pod;
  const ContainerStatus* exited = exited_container(provider);
  if (exited == nullptr && provider.instances) {
    co_return co_await instance_log(Agent::of_launcher(commons, provider),
                                    provider.record.tenancy.instance);
  }
  const bool has_restarted = exited != nullptr && exited->state.running;
  const std::string name = exited ? exited->name : std::string(main_container);
  if (exited != nullptr) {
    const auto& exit = exited->last_exit();
    if (exit && !exit->message.empty()) co_return exit->message;
  }
  // The kubelet may have started it again since the status that we have.
  std::string log;
  if (exited != nullptr) log = co_await container_log(commons.logs, kube::key_of(*pod), name, true);
  if (log.empty() && !has_restarted)
    log = co_await container_log(commons.logs, kube::key_of(*pod), name, false);
  co_return log;
}

}  // namespace

Task<Fault> with_evidence(Commons& commons, const Provider& provider, Fault fault) {
  const kube::Key pod = kube::key_of(*provider.pod);
  const auto log = co_await with_deadline(now() + evidence_time, last_words(commons, provider));
  Redactor redactor;
  redactor.learn_all(provider.record.tenancy.create_body);
  const std::optional<bool> knows_secrets =
      co_await with_deadline(now() + evidence_time, learn_secrets(commons.client, pod, redactor));
  fault.message =
      fmt::format("the provider {}: {}", pod.name, truncate(redactor.clean(fault.message), 600));
  if (log && knows_secrets.value_or(false)) fault.log = redactor.tail_of(*log);
  co_return fault;
}

kube::Notice notice_of(const Fault& fault) {
  // A note has 1 KiB, and the last lines say most.
  std::string log;
  for (const std::string& line : std::views::reverse(fault.log)) {
    if (fault.message.size() + log.size() + line.size() > 1000) break;
    log.insert(0, '\n' + line);
  }
  return {kube::Notice::Type::warning, fault.reason, "Serve", fault.message + log};
}

}  // namespace drover::actuation
