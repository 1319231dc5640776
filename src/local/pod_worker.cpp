#include "local/pod_worker.h"

#include <ranges>

#include "base/backoff.h"
#include "base/files.h"
#include "base/log.h"

namespace drover::local {
namespace {

constexpr std::size_t most_early_reads = 8;

// What its volumes and its first container will ask for.
std::set<SourceName> first_sources(const PodSpec& spec) {
  const auto& containers = spec.init_containers.empty() ? spec.containers : spec.init_containers;
  std::set<SourceName> names = sources_of(containers.front());
  for (const Volume& volume : spec.volumes) {
    if (const auto projected = as_projected(volume)) names.merge(sources_of(*projected));
  }
  return names;
}

// Whoever needs it reports a failure.
Task<> read_early(const Sandbox& sandbox, SourceName name) {
  std::set<SourceName> alone;
  alone.insert(std::move(name));
  co_await sandbox.host->sources.read(sandbox.pod->metadata.ns, std::move(alone), 0s);
}

}  // namespace

PodWorker::PodWorker(Host& host, std::shared_ptr<const Pod> pod, std::string ip,
                     ResourceList allocatable)
    : sandbox_{
          .host = &host, .pod = pod, .ip = std::move(ip), .allocatable = std::move(allocatable)},
      status_(pod->status),
      over_(has_ended(pod->status)) {
  for (const Container& spec : pod->spec.init_containers) {
    containers_.emplace_back(sandbox_, spec, role_of_init(spec));
  }
  for (const Container& spec : pod->spec.containers)
    containers_.emplace_back(sandbox_, spec, Role::main);
  // Before any pod runs, so that none loses its GPUs to a newcomer when the agent restarts.
  if (!over_ && gpus_of_pod(pod->spec) > 0) {
    sandbox_.gpus = parse_gpu_ids(read_file(gpu_file()).value_or(""));
    if (!gpu_ledger().hold(pod->metadata.uid, sandbox_.gpus)) sandbox_.gpus.clear();
  }
  update(std::move(pod));
}

void PodWorker::update(std::shared_ptr<const Pod> pod) {
  gone_ = pod == nullptr;
  if (pod) sandbox_.pod = std::move(pod);
  const kube::ObjectMeta& metadata = sandbox_.pod->metadata;
  if (gone_) shorten_grace(0s);
  if (metadata.deletion_timestamp) {
    shorten_grace(spec_seconds(metadata.deletion_grace_period_seconds.value_or(0)));
  }
  sandbox_.changed.notify_all();
}

void PodWorker::halt() {
  halted_ = true;
  reporter_.cancel();
  shorten_grace(0s);
}

Task<> PodWorker::stopped() {
  return sandbox_.until([this] { return over_; });
}

void PodWorker::shorten_grace(Duration grace) {
  sandbox_.kill_at = std::min(sandbox_.kill_at, now() + grace);
  if (!sandbox_.gpus.empty()) gpu_ledger().note_ending(sandbox_.pod->metadata.uid);
  sandbox_.changed.notify_all();
}

Task<> PodWorker::run() {
  if (!over_) {
    if (!halted_) reporter_.spawn(keep_status_stored());
    co_await race(reason_to_end(), run_containers());
    co_await stop_containers();
    release_gpus();
    refresher_.cancel();
    over_ = true;
    sandbox_.changed.notify_all();
    // Jobs learn the outcome from the last status, so it must land before the pod goes.
    co_await sandbox_.until([this] { return gone_ || written_ == current_status(); });
    reporter_.cancel();
  }
  co_await race(sandbox_.until([this] { return gone_; }), finish_deletion());
  co_await remove_tree_in_thread(sandbox_.folder());
}

Task<> PodWorker::take_gpus() {
  const auto pod = sandbox_.pod;
  GpuLedger::Demand demand{gpus_of_pod(pod->spec), gpu_count(sandbox_.allocatable)};
  if (sandbox_.gpus.size() >= demand.count) co_return;
  const auto& annotations = pod->metadata.annotations;
  if (const auto wanted = annotations.find(std::string(wanted_gpus_annotation));
      wanted != annotations.end()) {
    demand.wanted = parse_gpu_ids(wanted->second);
  }
  std::optional<GpuIndices> chosen = gpu_ledger().choose(demand);
  while (!chosen) {
    co_await sandbox_.host->gpus_freed.wait();
    chosen = gpu_ledger().choose(demand);
  }
  sandbox_.gpus = std::move(*chosen);
  gpu_ledger().hold(pod->metadata.uid, sandbox_.gpus);
  const Result<> noted = make_private_folder(sandbox_.folder()).and_then([this] {
    return write_file(gpu_file(), gpu_ids(sandbox_.gpus));
  });
  if (!noted) sandbox_.warn("Failed", "its GPUs may change on a restart: " + noted.error().message);
}

void PodWorker::release_gpus() {
  if (!halted_) ::unlink(gpu_file().c_str());
  gpu_ledger().release(sandbox_.pod->metadata.uid);
  if (gpu_ledger().empty()) sandbox_.host->gpus.erase(sandbox_.pod->spec.node_name);
  if (!std::exchange(sandbox_.gpus, {}).empty()) sandbox_.host->gpus_freed.notify_all();
}

// Returns when the pod has run its course. Its sidecars may still run.
Task<> PodWorker::run_containers() {
  co_await take_gpus();
  TaskGroup reading;  // Beside the request for its token, and not one after the other.
  for (const SourceName& name : first_sources(sandbox_.pod->spec)) {
    if (reading.size() < most_early_reads) reading.spawn(read_early(sandbox_, name));
  }
  co_await volumes_.mount();
  co_await reading.join();
  refresher_.spawn(volumes_.keep_current());
  for (ContainerRunner& container : containers_) {
    container.start();
    if (container.role() == Role::sidecar) {
      co_await sandbox_.until([&container] { return container.status().started; });
    } else if (container.role() == Role::init) {
      co_await sandbox_.until([&container] { return !container.is_active(); });
      if (!container.status().ready) co_return;
    }
  }
  co_await sandbox_.until([this] { return !any_active(Role::main); });
}

Task<> PodWorker::reason_to_end() {
  while (sandbox_.kill_at == never) {
    Instant deadline = never;
    if (const auto seconds = sandbox_.pod->spec.active_deadline_seconds) {
      const WallTime started = current_status().start_time.value_or(status_time());
      deadline = now() + (started + spec_seconds(*seconds) - wall_now());
    }
    if (!co_await wait_until(sandbox_.changed, deadline)) {
      past_deadline_ = true;
      sandbox_.warn("DeadlineExceeded", current_status().message);
      co_return;
    }
  }
}

// Sidecars go last, in reverse order, because the others depend on them.
Task<> PodWorker::stop_containers() {
  if (sandbox_.kill_at == never) {
    shorten_grace(spec_seconds(sandbox_.pod->spec.termination_grace_period_seconds));
  }
  for (ContainerRunner& container : containers_) {
    if (container.role() != Role::sidecar) container.stop();
  }
  co_await sandbox_.until([this] { return !any_active(Role::init) && !any_active(Role::main); });
  for (ContainerRunner& container : std::views::reverse(containers_)) {
    container.stop();
    co_await sandbox_.until([&container] { return !container.is_active(); });
  }
}

bool PodWorker::any_active(Role role) const {
  return std::ranges::any_of(containers_, [role](const ContainerRunner& container) {
    return container.role() == role && container.is_active();
  });
}

const PodStatus& PodWorker::current_status() {
  PodFacts facts{.ip = sandbox_.ip, .past_deadline = past_deadline_};
  for (const ContainerRunner& container : containers_) {
    (container.role() == Role::main ? facts.containers : facts.init_containers)
        .push_back(container.status());
  }
  if (over_) facts = final_facts(*sandbox_.pod, std::move(facts));
  status_ = pod_status(*sandbox_.pod, facts, status_, status_time());
  return status_;
}

// It also writes when another has changed what is ours, as the node controller does to Ready after
// the machine has slept, but only once for each version of the pod.
Task<> PodWorker::keep_status_stored() {
  Backoff backoff(100ms, 5s);
  std::string answered_version;
  while (!gone_) {
    const auto pod = sandbox_.pod;
    const PodStatus status = current_status();
    if (written_ == status &&
        (pod->metadata.resource_version == answered_version || is_reported(status, pod->status))) {
      co_await sandbox_.changed.wait();
      continue;
    }
    const auto stored = co_await sandbox_.host->api.client().apply_status(kube::ref(*pod), status);
    has_sent_status_ = true;
    if (stored) {
      written_ = status;
      answered_version = pod->metadata.resource_version;
      backoff.reset();
      sandbox_.changed.notify_all();
    } else {
      log::warn("cannot store a pod's status",
                {{"pod", kube::key_of(*pod).text()}, {"error", stored.error().message}});
      co_await sleep_for(backoff.next());
    }
  }
}

// The API server keeps a deleted pod until its node says that it has stopped.
Task<> PodWorker::finish_deletion() {
  co_await sandbox_.until([this] { return sandbox_.pod->metadata.deletion_timestamp.has_value(); });
  const kube::Ref pod = kube::ref(*sandbox_.pod);
  const kube::DeleteOptions at_once{.grace_seconds = 0};
  Backoff backoff(100ms, 5s);
  while (!co_await sandbox_.host->api.client().remove(pod, at_once)) {
    co_await sleep_for(backoff.next());
  }
  co_await sleep_until(never);  // Finalizers may hold it, and its logs, for longer.
}

Result<LogSource> PodWorker::log(std::string_view container, bool previous) const {
  for (const ContainerRunner& runner : containers_) {
    if (runner.status().name == container) return runner.log(previous);
  }
  return fail("the pod has no container {:?}", container);
}

}  // namespace drover::local
