#include "evaluation/gate/reconciler.h"

#include <ranges>

namespace drover::gate {
namespace {

// Nothing that is watched changes when a CRD or a right arrives.
constexpr Duration retry_when_obstructed = 10s;

std::string run_of(const api::LMEvalJob& job) {
  return fmt::format("{} {}", job.metadata.uid,
                     format_timestamp(job.status.complete_time.value_or(WallTime())));
}

boost::json::value without_status(boost::json::value object) {
  object.as_object().erase("status");
  return object;
}

bool is_obstacle(const kube::ApiError& error) {
  return std::ranges::contains(std::array{400, 403, 404, 413, 422}, error.code);
}

}  // namespace

Reconciler::Reconciler(kube::Manager& manager, discovery::ReplicaRoster& routers)
    : manager_(&manager),
      routers_(&routers),
      gates_(&manager.optional_informer<api::QualityGate>()),
      jobs_(&manager.optional_informer<api::LMEvalJob>()),
      rewrites_(&manager.optional_informer<api::InferenceModelRewrite>()),
      surroundings_{*gates_,
                    manager.informer<api::InferencePool>(),
                    manager.optional_informer<api::InferenceService>(),
                    manager.optional_informer<api::ModelAdapter>(),
                    *rewrites_,
                    manager.optional_informer<api::ExperimentalRewrite>()},
      own_writes_(gates_->cache()),
      rewrite_writes_(rewrites_->cache()),
      controller_("gates", gates_->cache()),
      reports_(routers.on_change([this] {
        for (const auto& [key, memory] : memories_) {
          if (!memory.token.empty()) controller_.wake(key);
        }
      })) {
  controller_.set_reconciler([this](kube::Key key) { return reconcile(std::move(key)); });
  controller_.watch_children(jobs_->cache(), api::QualityGate::resource);
  const auto neighbours = [this](const kube::AnyObject& changed) {
    return gates_->list(changed.metadata->ns) |
           std::views::transform([](const auto& gate) { return kube::key_of(*gate); }) |
           std::ranges::to<std::vector>();
  };
  for (kube::Cache* cache :
       {&gates_->cache(), &rewrites_->cache(), &manager.informer<api::InferencePool>().cache(),
        &manager.informer<api::ModelAdapter>().cache(),
        &manager.informer<api::ExperimentalRewrite>().cache()}) {
    controller_.watch(*cache, neighbours);
  }
}

Task<> Reconciler::run() {
  // An empty cache would pass for a change of pool or of weights.
  co_await jobs_->wait_synced();
  co_await rewrites_->wait_synced();
  co_await manager_->informer<api::InferencePool>().wait_synced();
  co_await manager_->informer<api::InferenceService>().wait_synced();
  co_await manager_->informer<api::ModelAdapter>().wait_synced();
  co_await manager_->informer<api::ExperimentalRewrite>().wait_synced();
  co_await controller_.run();
}

Task<kube::ApiResult<kube::Next>> Reconciler::reconcile(kube::Key key) {
  const auto stored = gates_->get(key);
  if (!stored || stored->metadata.deletion_timestamp) {
    memories_.erase(key);
    co_return kube::Next::on_change();  // Owner references collect its jobs and its rewrite.
  }
  api::QualityGate gate = *stored;
  const Trial trial = trial_for(gate, surroundings_.weights_of(gate));
  if (auto read = co_await read_scores(gate, trial); !read)
    co_return kube::ApiFailure(read.error());

  const Observed seen = observe(gate, trial);
  Plan todo = plan(seen);
  if (todo.status != gate.status || !seen.rewrite_is_current) {
    // From a status that has since moved on, a candidate that was rolled back would get traffic.
    const auto fresh = co_await manager_->client().get<api::QualityGate>(key);
    if (!fresh) co_return kube::ApiFailure(fresh.error());
    if (fresh->metadata.resource_version != gate.metadata.resource_version)
      co_return kube::Next::on_change();
  }
  if (todo.status != gate.status) {
    auto written = co_await manager_->client().apply_status(kube::ref(gate), todo.status);
    gate.status = std::move(todo.status);
    if (!written) {
      // Taking traffic away is safe whatever is stored, and cannot wait.
      if (gate.status.phase == api::GatePhase::rolled_back)
        std::ignore = co_await write_rewrite(gate);
      co_return kube::ApiFailure(written.error());
    }
    if (todo.notice) manager_->events().record(kube::ref(gate), std::move(*todo.notice));
  }
  auto done = co_await write_rewrite(gate);
  if (done) done = co_await write_jobs(gate, trial);
  if (gate.status != stored->status)
    co_await own_writes_.past(key, stored->metadata.resource_version);
  if (!done && !is_obstacle(done.error())) co_return kube::ApiFailure(done.error());

  auto& refusal = memories_[key].refusal;
  if (refusal.has_value() == done.has_value()) controller_.wake(key);
  refusal = done ? std::nullopt : std::optional(Obstacle{"Refused", done.error().message});
  if (seen.obstacle) co_return kube::Next::after(retry_when_obstructed);
  co_return kube::Next{.delay = todo.look_again};
}

// The informer keeps no results.
Task<kube::ApiResult<>> Reconciler::read_scores(const api::QualityGate& gate, const Trial& trial) {
  auto& known = memories_[kube::key_of(gate)].scores;
  std::set<std::string> runs;
  for (const api::LMEvalJob* wanted : {&trial.baseline, &trial.candidate}) {
    const auto job = jobs_->get(kube::key_of(*wanted));
    if (!job || !job->status.has_succeeded() || known.contains(*runs.insert(run_of(*job)).first))
      continue;
    const auto whole = co_await manager_->client().get<api::LMEvalJob>(kube::key_of(*job));
    if (!whole) co_return kube::ApiFailure(whole.error());
    if (whole->status.has_succeeded() && run_of(*whole) == run_of(*job))
      known[run_of(*job)] = api::read_scores(whole->status.results);
  }
  std::erase_if(known, [&](const auto& entry) { return !runs.contains(entry.first); });
  co_return {};
}

Side Reconciler::side_of(const api::QualityGate& gate, const api::LMEvalJob& wanted) {
  Side side{.name = wanted.metadata.name};
  const auto job = jobs_->get(kube::key_of(wanted));
  if (!job || job->metadata.deletion_timestamp ||
      !is_controlled_by(job->metadata, gate.metadata.uid))
    return side;
  const auto& known = memories_[kube::key_of(gate)].scores;
  const auto scores = known.find(run_of(*job));
  // If it has only just ended, the next pass reads them.
  if (job->status.has_succeeded() && scores == known.end()) return side;
  side.status = job->status;
  if (scores != known.end()) side.scores = scores->second;
  return side;
}

std::optional<Obstacle> Reconciler::missing_kind() const {
  for (const kube::Reflector* kind : std::array<const kube::Reflector*, 2>{jobs_, rewrites_}) {
    if (!kind->absent() && !kind->forbidden()) continue;
    return Obstacle{"KindMissing",
                    fmt::format("{}.{} {}", kind->resource().plural, kind->resource().group,
                                kind->forbidden() ? "may not be listed by Drover"
                                                  : "is not installed; `drover crds` prints it")};
  }
  return std::nullopt;
}

Observed Reconciler::observe(const api::QualityGate& gate, const Trial& trial) {
  Memory& memory = memories_[kube::key_of(gate)];
  Observed seen{
      .gate = gate,
      .baseline = side_of(gate, trial.baseline),
      .candidate = side_of(gate, trial.candidate),
      .obstacle =
          missing_kind().or_else([&] { return surroundings_.obstacle_to(gate); }).or_else([&] {
            return memory.refusal;
          }),
      .rewrite_is_current = has_current_rewrite(gate),
      .now = wall_now()};
  const std::string token = watch_token(gate);
  if (std::exchange(memory.token, token) != token) memory.recent = {};
  if (token.empty()) return seen;
  const std::string watch = fmt::format("{}/{}", gate.metadata.ns, token);
  seen.step = {routers_->outcomes(routing::outcome_key(watch, gate.spec.candidate)),
               routers_->outcomes(routing::outcome_key(watch, gate.baseline()))};
  seen.recent = memory.recent.update(seen.step, now());
  return seen;
}

bool Reconciler::has_current_rewrite(const api::QualityGate& gate) const {
  const auto own = surroundings_.rewrite_of(gate);
  const auto wanted = rewrite_for(gate, surroundings_.pool_for(gate));
  if (!own || !wanted) return !own && !wanted;
  return kube::encode(own->spec) == kube::encode(wanted->spec) &&
         kube::value_of(own->metadata.annotations, api::watch_key) == watch_token(gate);
}

Task<kube::ApiResult<>> Reconciler::write_rewrite(const api::QualityGate& gate) {
  if (has_current_rewrite(gate)) co_return {};
  const kube::Key key = kube::key_of(gate);
  const auto own = surroundings_.rewrite_of(gate);
  if (!own && rewrites_->get(key)) co_return {};
  std::string pool = surroundings_.pool_for(gate);
  if (pool.empty() && own) pool = own->spec.pool_ref.name;  // A rollback must not wait for it.
  const auto wanted = rewrite_for(gate, pool);
  kube::Client& client = manager_->client();
  kube::ApiResult<> done;
  if (!wanted) {
    done = co_await client.remove(kube::ref(*own));
  } else if (pool.empty()) {
    co_return {};
  } else {
    boost::json::value object = without_status(kube::encode(*wanted));
    const auto reply =
        co_await client.apply(api::InferenceModelRewrite::resource, std::move(object));
    if (!reply) done = kube::ApiFailure(reply.error());
    if (reply && own &&
        kube::string_at(*reply, "/metadata/resourceVersion") == own->metadata.resource_version)
      co_return {};
  }
  if (done) co_await rewrite_writes_.past(key, own ? own->metadata.resource_version : "");
  co_return done;
}

Task<kube::ApiResult<>> Reconciler::write_jobs(const api::QualityGate& gate, const Trial& trial) {
  kube::Client& client = manager_->client();
  const kube::Condition* passed = kube::find_condition(gate.status.conditions, "Passed");
  const bool are_diverted = passed != nullptr && passed->reason == "Rewritten";
  for (const auto& job : jobs_->list(gate.metadata.ns)) {
    const std::string& name = job->metadata.name;
    const bool is_wanted =
        (name == gate.status.baseline_job || name == gate.status.candidate_job) && !are_diverted;
    if (is_wanted || !is_controlled_by(job->metadata, gate.metadata.uid) ||
        job->metadata.deletion_timestamp)
      continue;
    const auto removed = co_await client.remove(kube::ref(*job));
    if (!removed && !removed.error().not_found()) co_return removed;
  }
  // A refusal ends only by a write that succeeds.
  if (passed == nullptr || (passed->reason != "Evaluating" && passed->reason != "Refused"))
    co_return {};
  for (const api::LMEvalJob* wanted : {&trial.baseline, &trial.candidate}) {
    if (jobs_->get(kube::key_of(*wanted))) continue;
    const auto made =
        co_await client.create(api::LMEvalJob::resource, without_status(kube::encode(*wanted)));
    if (!made && !made.error().already_exists()) co_return kube::ApiFailure(made.error());
  }
  co_return {};
}

}  // namespace drover::gate
