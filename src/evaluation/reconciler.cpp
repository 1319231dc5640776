#include "evaluation/reconciler.h"

#include "base/log.h"
#include "evaluation/fate.h"
#include "evaluation/kueue/manifest.h"
#include "evaluation/marks.h"
#include "evaluation/record.h"
#include "evaluation/survey.h"
#include "kube/catch_up.h"
#include "kube/json_text.h"

namespace drover::evaluation {
namespace {

using kube::ApiFailure;
using kube::ApiResult;

WallTime wall_time() { return wall_now(); }

bool is_about_workload(const Step& step) { return step.target.resource.group == kueue::group; }

}  // namespace

Reconciler::Reconciler(kube::Manager& manager, kube::Transport& api, Caches& caches,
                       JobMetrics& metrics)
    : manager_(&manager),
      api_(&api),
      caches_(&caches),
      metrics_(&metrics),
      kueue_(manager.client()),
      controller_("evaluation", caches.jobs.cache(), {.workers = 32}) {
  controller_.set_reconciler([this](kube::Key key) { return reconcile(std::move(key)); });
  for (kube::Cache* each :
       {&caches.pods.cache(), &caches.claims.cache(), &kueue_.workloads().cache()})
    controller_.watch_children(*each, api::LMEvalJob::resource);
  for (kube::Cache* each : {&caches.models.cache(), &caches.adapters.cache(),
                            &caches.rewrites.cache(), &caches.experimental_rewrites.cache()}) {
    subscriptions_.push_back(each->subscribe(
        [this](const auto& before, const auto& after) { wake_askers(before, after); }));
  }
  kueue::Catalog& catalog = kueue_.catalog();
  for (kube::Cache* each : {&catalog.flavors.cache(), &catalog.workload_classes.cache()})
    subscriptions_.push_back(each->subscribe([this](const auto&, const auto&) { wake_queued(); }));
  for (kube::Cache* each : {&caches.operator_config.cache(), &caches.dsc_config.cache()}) {
    subscriptions_.push_back(each->subscribe([&caches](const auto&, const auto&) {
      std::vector<std::string> complaints;
      std::ignore = caches.settings(&complaints);
      for (const std::string& complaint : complaints)
        log::warn("a setting for evaluations is not used", {{"error", complaint}});
    }));
  }
}

void Reconciler::wake_askers(const kube::AnyObject& before, const kube::AnyObject& after) {
  if (before && after && before.metadata->uid == after.metadata->uid &&
      before.metadata->generation == after.metadata->generation)
    return;
  for (const auto& pod : caches_->pods.list()) {
    if (!pod->has_ended() && pod->metadata.annotations.contains(marks::model))
      controller_.wake(kube::key_of(*pod));
  }
}

void Reconciler::wake_queued() {
  for (const auto& job : caches_->jobs.list()) {
    if (!kueue::queue_of(*job).empty()) controller_.wake(kube::key_of(*job));
  }
  for (const auto& workload : kueue_.workloads().list()) {
    if (const kube::OwnerReference* owner = kube::controller_of(workload->metadata))
      controller_.wake({workload->metadata.ns, owner->name});
  }
}

Task<> Reconciler::run() {
  return race(controller_.run(), kueue_.run([this] { wake_queued(); }));
}

Observed Reconciler::observe(const kube::Key& key) const {
  Observed seen{.job = caches_->jobs.get(key),
                .pod = caches_->pods.get(key),
                .kueue = kueue_.view(key),
                .limits = caches_->options.limits,
                .now = wall_time()};
  if (seen.job) {
    seen.resume_claim = caches_->claims.get({key.ns, child_name(*seen.job, resume_claim_suffix)});
    seen.model_identity = caches_->model_identity(*seen.job);
  }
  return seen;
}

Reconciler::Memory& Reconciler::memory_of(const kube::Key& key, const Observed& seen) {
  const auto record = seen.job ? Record::of(*seen.job) : std::nullopt;
  const std::string run = record ? record->run : "";
  Memory& memory = memories_[key];
  if (memory.run != run) memory = {.run = run};
  return memory;
}

// A cache can lag, and shows nothing that lacks our label. So where the absence of a pod or a
// Workload would be acted on, the API server is asked.
Task<ApiResult<>> Reconciler::look_past_caches(Observed& seen, Memory& memory) {
  if (!seen.job) co_return {};
  const api::LMEvalJob& job = *seen.job;
  const bool rests =
      is_finished(job.status) && !job.metadata.deletion_timestamp && !needs_new_run(job);
  if (!kueue::queue_of(job).empty() && seen.kueue.state == kueue::View::State::ready &&
      seen.kueue.workloads.empty() && (!rests || !memory.workloads_looked_up)) {
    const auto found = co_await kueue_.look_up(job.metadata);
    if (!found) co_return ApiFailure(found.error());
    memory.workloads_looked_up = true;
    if (*found) seen.kueue.state = kueue::View::State::unknown;  // Its arrival brings a pass.
  }
  // Once we have looked past the cache, going back to it too soon would turn time back.
  if (seen.pod && seen.pod->metadata.resource_version == memory.pod_version_read)
    memory.pod_version_read.clear();
  if ((seen.pod && memory.pod_version_read.empty()) || rests) co_return {};
  auto pod = co_await manager_->client().get<Pod>(kube::key_of(job));
  if (!pod && !pod.error().not_found()) co_return ApiFailure(pod.error());
  if (pod) memory.pod_version_read = pod->metadata.resource_version;
  seen.pod = pod ? std::make_shared<const Pod>(std::move(*pod)) : nullptr;
  co_return {};
}

void Reconciler::follow_log(Observed& seen, Memory& memory) {
  const Pod* pod = current_pod(seen);
  if (pod == nullptr || is_finished(seen.job->status) ||
      (!main_state(*pod).running && !main_state(*pod).terminated)) {
    memory.log.reset();
    return;
  }
  if (!memory.log || memory.log->pod().uid != pod->metadata.uid) {
    memory.log = std::make_unique<LogFollower>(
        *api_, kube::ref(*pod), [this, key = kube::key_of(*pod)] { controller_.wake(key); });
    memory.warnings_told = 0;
    memory.progress_due = seen.now + 1s;  // Time to read what the status already shows.
  }
  if (main_state(*pod).terminated) memory.log->finish();
  seen.progress = &memory.log->progress();
  seen.log_done = memory.log->done();
  for (; memory.warnings_told < seen.progress->warnings.size(); ++memory.warnings_told) {
    const api::EvalReport& warning = seen.progress->warnings[memory.warnings_told];
    manager_->events().record(kube::ref(*seen.job), {kube::Notice::Type::warning, warning.reason,
                                                     "Evaluate", warning.text});
  }
}

Task<ApiResult<kube::Next>> Reconciler::reconcile(kube::Key key) {
  Observed seen = observe(key);
  Memory& memory = memory_of(key, seen);
  if (auto looked = co_await look_past_caches(seen, memory); !looked)
    co_return ApiFailure(looked.error());
  follow_log(seen, memory);
  seen.refusal = memory.refusal;
  seen.blocked_since = memory.blocked_since;
  seen.progress_due = memory.progress_due;
  Plan todo = plan(seen);
  if (todo.wants_launch) {
    Survey survey(manager_->client(), *api_, *caches_, seen);
    auto launch = co_await survey.run(memory.no_claim);
    if (!launch) co_return ApiFailure(launch.error());
    const Observed later = observe(key);
    // That change has brought another pass, and may forbid the pod.
    if (later.job != seen.job || later.kueue.workloads != seen.kueue.workloads)
      co_return kube::Next::on_change();
    seen.launch = std::move(*launch);
    todo = plan(seen);
  }
  memory.blocked_since =
      todo.is_blocked ? std::optional(memory.blocked_since.value_or(seen.now)) : std::nullopt;
  const auto done = co_await carry_out(todo, seen, memory);
  if (!seen.job) memories_.erase(key);
  if (!done) co_return ApiFailure(done.error());
  if (seen.pod && !seen.pod->metadata.labels.contains(marks::watched) && current_pod(seen))
    co_return kube::Next::after(1s);  // Someone has taken our label off.
  if (!todo.look_again) co_return kube::Next::on_change();
  co_return kube::Next::after(std::max<Duration>(*todo.look_again - wall_time(), 10ms));
}

// A failure ends the writes of its own side only, so that trouble with Kueue hides no status.
Task<ApiResult<>> Reconciler::carry_out(const Plan& todo, const Observed& seen, Memory& memory) {
  Trails trails;
  ApiResult<> for_job;
  ApiResult<> for_workload;
  for (const Step& step : todo.steps) {
    ApiResult<>& outcome = is_about_workload(step) ? for_workload : for_job;
    if (!outcome || (!for_job && step.verb == Step::Verb::create)) continue;
    const auto done = co_await perform(step, trails);
    if (done) {
      account_for(step, todo, seen, memory);
    } else if (step.verb == Step::Verb::create && remember_refusal(step, done.error(), memory)) {
      controller_.wake(kube::key_of(*seen.job));
      break;
    } else if (step.dispensable && (done.error().code == 403 || done.error().code == 422)) {
      log::warn("a write was refused", {{"write", step.purpose}, {"error", done.error().message}});
    } else {
      outcome = done;
    }
  }
  co_await catch_up(trails);
  co_return for_job ? for_workload : for_job;
}

// False for an error that only says to look again.
bool Reconciler::remember_refusal(const Step& step, const kube::ApiError& error, Memory& memory) {
  if (error.code == 0 || (error.code == 409 && !is_about_workload(step))) return false;
  if (step.dispensable && error.code < 500 && error.code != 429) {
    memory.no_claim = "its claim was refused: " + error.message;
  } else {
    memory.refusal = {error.message, error.code == 422 || error.code == 413,
                      wall_time() + memory.refusals.next()};
  }
  return true;
}

void Reconciler::account_for(const Step& step, const Plan& todo, const Observed& seen,
                             Memory& memory) {
  log::debug("wrote for a job", {{"write", step.purpose}, {"object", step.target.key.text()}});
  if (!seen.job) return;
  for (const kube::Notice& notice : step.notices)
    manager_->events().record(kube::ref(*seen.job), notice);
  if (step.verb == Step::Verb::create &&
      (is_about_workload(step) || step.target.resource == Pod::resource)) {
    memory.refusal.reset();
    memory.refusals.reset();
  }
  if (step.verb != Step::Verb::patch_status || is_about_workload(step)) return;
  if (todo.starts_run) metrics_->count_start(*seen.job);
  if (todo.loses_pod) metrics_->count_lost_pod();
  if (!todo.ends_as.empty()) metrics_->count_end(todo.ends_as);
  // All jobs together write their progress at most 20 times a second.
  const auto followed =
      std::ranges::count_if(memories_, [](const auto& each) { return each.second.log != nullptr; });
  memory.progress_due = wall_time() + std::max<Duration>(1s, followed * 50ms);
}

Task<ApiResult<>> Reconciler::perform(const Step& step, Trails& trails) {
  kube::Client& client = manager_->client();
  auto trail = std::ranges::find(trails, step.target, &Trail::target);
  if (trail == trails.end())
    trail = trails.insert(trail, {step.target, {}, step.target.seen_version});
  if (step.verb == Step::Verb::remove || step.verb == Step::Verb::remove_unchanged ||
      step.verb == Step::Verb::force_remove) {
    kube::DeleteOptions options;
    if (step.verb == Step::Verb::force_remove) options.grace_seconds = 0;
    if (step.verb == Step::Verb::remove_unchanged)
      options.resource_version = step.target.seen_version;
    const auto removed = co_await client.remove(step.target, options);
    if (removed) trail->replaced.push_back(trail->version);
    co_return removed || removed.error().not_found() ? ApiResult<>() : removed;
  }
  ApiResult<boost::json::value> stored;
  if (step.verb == Step::Verb::create) {
    stored = co_await client.create(step.target.resource, step.body);
  } else {
    kube::Patch change{.body = step.body};
    if (step.verb == Step::Verb::patch_status) change.subresource = "status";
    change.body.set_at_pointer("/metadata/resourceVersion", trail->version);
    stored = co_await client.patch(step.target, std::move(change));
    if (!stored && stored.error().not_found()) co_return {};
  }
  if (!stored) co_return ApiFailure(stored.error());
  const std::string version(kube::string_at(*stored, "/metadata/resourceVersion"));
  if (version != trail->version) trail->replaced.push_back(std::exchange(trail->version, version));
  co_return {};
}

// The next pass would otherwise plan from objects as they were.
Task<> Reconciler::catch_up(const Trails& trails) {
  for (const Trail& trail : trails) {
    const kube::Resource& kind = trail.target.resource;
    kube::Cache* cache = nullptr;
    if (kind == api::LMEvalJob::resource) cache = &caches_->jobs.cache();
    if (kind == Pod::resource) cache = &caches_->pods.cache();
    if (kind.group == kueue::group) cache = &kueue_.workloads().cache();
    if (cache == nullptr) continue;
    kube::CatchUp lag(*cache);
    co_await lag.until([&] {
      const kube::AnyObject object = cache->get(trail.target.key);
      return !std::ranges::contains(trail.replaced,
                                    object ? object.metadata->resource_version : "");
    });
  }
}

}  // namespace drover::evaluation
