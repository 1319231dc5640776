#include "serve/progress.h"

#include <algorithm>
#include <array>

#include "api/dual_pods.h"
#include "api/pod.h"
#include "base/async.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "kube/json_text.h"
#include "overview/pod.h"
#include "serve/manifests.h"
#include "workload/marks.h"
#include "workload/render.h"

namespace drover::serve {
namespace {

using kube::string_at;
using overview::items_at;

// The controller may see the Playground before its model's change, and objects for a moment.
constexpr Duration failure_must_last = 2s;
constexpr Duration silence_is_odd = 15s;

struct PodTrouble {
  std::string_view reason;
  std::string_view hint;
};

constexpr std::string_view give_a_token =
    "Put a token under the key HF_TOKEN of a Secret, and name that with --token-secret.";
constexpr auto pod_troubles = std::to_array<PodTrouble>({
    {"TokenRequired", give_a_token},
    {"TokenRejected", give_a_token},
    {"LicenseNotAccepted"},
    {"AccessDenied", "--token-secret names the Secret with the keys."},
    {"ModelFilesNotFound"},
    {"DownloadFailed"},
    {"ImagePullFailed"},
    {"EngineCrashing"},
    {"ActuationFailed"},
});

bool has_item(std::span<const boost::json::value> items, std::string_view key,
              std::string_view name, std::string_view field, std::string_view value) {
  return std::ranges::any_of(items, [&](const boost::json::value& item) {
    return string_at(item, key) == name && string_at(item, field) == value;
  });
}

bool is_of_revision(const boost::json::value& pod, std::string_view revision) {
  return std::ranges::any_of(items_at(pod, "/spec/containers"), [&](const auto& container) {
    return has_item(items_at(container, "/env"), "/name", revision_variable, "/value", revision);
  });
}

bool has_started_loader(const overview::Pod& pod) {
  return std::ranges::any_of(pod.status.init_container_statuses, [](const auto& container) {
    return container.name == workload::loader_name && !container.state.waiting;
  });
}

struct Census {
  int ready = 0;
  int old = 0;
  bool stumbled = false;
  std::string obstacle;  // Why a pod is not running yet.
  std::string loading;
  std::string last_words;  // Of an engine that exited.
};

void count_pod(const overview::Pod& pod, Census& census) {
  if (has_started_loader(pod) && census.loading.empty()) census.loading = pod.metadata.name;
  if (pod.is_ready()) {
    ++census.ready;
    return;
  }
  census.stumbled = census.stumbled || pod.has_stumbled();
  if (const std::string words = pod.last_words(); !words.empty())
    census.last_words = fmt::format("Its last lines were:\n{}", words);
  if (const std::string verdict = pod.why_unscheduled(); !verdict.empty())
    census.obstacle = fmt::format("; waiting for a machine: {}", verdict);
}

std::string failure_in(const api::Playground& playground, const Census& census) {
  const auto* progress = kube::find_condition(playground.status.conditions, "Progressing");
  if (progress == nullptr || progress->status != "False" || progress->reason == "Complete" ||
      progress->observed_generation != playground.metadata.generation) {
    return "";
  }
  // We wrote the model, so a controller that misses it is behind, however long that lasts.
  if (progress->reason == "AbortProcessing") return "";
  const auto* trouble = std::ranges::find(pod_troubles, progress->reason, &PodTrouble::reason);
  const bool of_a_pod = trouble != pod_troubles.end();
  if (of_a_pod && !census.stumbled) return "";
  std::string_view hint = of_a_pod ? trouble->hint : "";
  if (progress->reason == "EngineCrashing") hint = census.last_words;
  return fmt::format("{}: {}{}{}", progress->reason, trim(progress->message),
                     hint.empty() ? "" : "\n", hint);
}

// Shows each line of a loader's log once.
class LoaderLog {
 public:
  explicit LoaderLog(const Followed& followed) : followed_(&followed) {}

  Task<> catch_up(std::string pod) {
    if (pod.empty()) co_return;
    const overview::LogSource source{{followed_->playground.ns, std::move(pod)},
                                     std::string(workload::loader_name)};
    // Progress is a courtesy, so a log that we may not read is just empty.
    const std::string log = co_await overview::fetch_log(followed_->transport, source, 0);
    const std::string whole_lines = log.substr(0, log.rfind('\n') + 1);
    if (whole_lines.empty()) co_return;
    // Another pod, or another try, has another log.
    const std::size_t known = whole_lines.starts_with(shown_) ? shown_.size() : 0;
    shown_ = whole_lines;
    for (const std::string_view line : split(std::string_view(shown_).substr(known), '\n')) {
      const boost::json::value entry = kube::parse_json(line).value_or(nullptr);
      const std::string_view message = string_at(entry, "/msg");
      followed_->say(fmt::format("  {}", message.empty() ? line : message));
    }
  }

 private:
  const Followed* followed_;
  std::string shown_;
};

struct Look {
  api::Playground playground;
  Standing standing;
};

Task<kube::ApiResult<Look>> look_at(const Followed* followed) {
  const kube::Key& key = followed->playground;
  // The pods first, so that a failure is never older than the pods that it is held against.
  std::vector<boost::json::value> pods;
  const kube::Scope scope{.ns = key.ns,
                          .labels = fmt::format("{}={}", workload::marks::service, key.name)};
  const kube::PageReader reader{
      [&] { pods.clear(); },
      [&](boost::json::array& items) { pods.insert(pods.end(), items.begin(), items.end()); }};
  const auto listed = co_await followed->client->list(api::Pod::resource, scope, reader);
  if (!listed) co_return kube::ApiFailure(listed.error());
  const auto playground = co_await followed->client->get<api::Playground>(key);
  if (!playground) co_return kube::ApiFailure(playground.error());
  co_return Look{*playground, standing_of(*playground, pods, followed->revision)};
}

}  // namespace

Standing standing_of(const api::Playground& playground, std::span<const boost::json::value> pods,
                     std::string_view revision) {
  Census census;
  for (const boost::json::value& object : pods) {
    const Result<overview::Pod> pod = overview::Pod::read(object);
    if (!pod || pod->metadata.deletion_timestamp) continue;
    // Of a replica that sleeps, the requester counts until it has a node, and then the provider.
    if (pod->is_requester && !pod->spec.node_name.empty()) continue;
    if (pod->label(api::dual::sleeping) == "true") continue;
    if (pod->is_requester || is_of_revision(object, revision)) {
      count_pod(*pod, census);
    } else if (!pod->has_ended()) {  // An evicted pod stays until its room is wanted.
      ++census.old;
    }
  }
  const int wanted = playground.spec.replicas;
  return {.serves = census.ready >= wanted && census.old == 0 &&
                    (wanted == 0 || kube::is_true(playground.status.conditions, "Available")),
          .state = fmt::format("{} of {} replicas ready{}", census.ready, wanted, census.obstacle),
          .failure = failure_in(playground, census),
          .loading = census.loading};
}

Task<Result<int>> follow(Followed followed) {
  const Instant start = now();
  Instant last_sound = start;
  std::string said;
  LoaderLog log(followed);
  while (true) {
    const auto look = co_await look_at(&followed);
    if (!look && look.error().code >= 400 && look.error().code < 429)
      co_return Failure(look.error());
    Standing standing = look ? look->standing : Standing{.state = look.error().message};
    if (look && look->playground.status.conditions.empty() && now() > start + silence_is_odd) {
      standing.state = "nothing acts on the Playground: is `drover run` running, with `models`?";
    }
    co_await log.catch_up(standing.loading);
    if (standing.state != said) followed.say(standing.state);
    said = standing.state;
    if (standing.serves) co_return look->playground.spec.replicas;
    if (standing.failure.empty()) last_sound = now();
    const std::string pointer = fmt::format("For more: drover explain {}::{}",
                                            followed.playground.ns, followed.playground.name);
    if (now() >= last_sound + failure_must_last)
      co_return fail("{}\n{}", printable_lines(standing.failure), pointer);
    if (now() >= followed.deadline) {
      co_return fail(Cause::timeout, "timed out: {}\n{}",
                     printable_lines(standing.failure.empty() ? said : standing.failure), pointer);
    }
    co_await sleep_for(now() < start + 10s ? 150ms : 1000ms);
  }
}

}  // namespace drover::serve
