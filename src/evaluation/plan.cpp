#include "evaluation/plan.h"

#include <algorithm>

#include "evaluation/fate.h"
#include "evaluation/kueue/duties.h"
#include "evaluation/kueue/manifest.h"
#include "evaluation/kueue/placement.h"
#include "evaluation/marks.h"
#include "evaluation/record.h"
#include "evaluation/status.h"

namespace drover::evaluation {
namespace {

namespace state = api::eval_state;
using Standing = kueue::Standing::Kind;

Phase failure(std::string cause, std::string message) {
  return {state::complete, std::move(cause), std::move(message), "", true};
}

Duration pause_after_losses(std::int32_t lost) {
  return lost < 2 ? 0s : std::min<Duration>(5s * (1 << std::min(lost - 2, 6)), 5min);
}

// The job that controls the pod, if one of its name does.
std::string job_uid_of(const Pod& pod) {
  const kube::OwnerReference* owner = kube::controller_of(pod.metadata);
  return owner != nullptr && owner->kind == api::LMEvalJob::resource.kind ? owner->uid : "";
}

// What the three kinds of pass share: one for a job that is going, one that begins a run, and one
// within a run.
class Pass {
 public:
  explicit Pass(const Observed& observed) : seen(observed) {
    if (seen.pod && !seen.pod->has_ended()) claimant.pod_owner = job_uid_of(*seen.pod);
  }

  void look_again(WallTime time) { out.look_again = std::min(out.look_again.value_or(time), time); }

  // Whether that time has come. If not, the next pass comes then.
  bool is_past(WallTime time) {
    if (seen.now < time) look_again(time);
    return seen.now >= time;
  }

  bool owns_pod() const {
    return seen.pod && seen.job && is_controlled_by(seen.pod->metadata, seen.job->metadata.uid);
  }

  // On a node that is gone, nobody else would ever finish the deletion.
  void stop_pod() {
    const kube::ObjectMeta& pod = seen.pod->metadata;
    if (!pod.labels.contains(marks::watched)) look_again(seen.now + 1s);
    if (!pod.deletion_timestamp) {
      own_steps.push_back({"delete pod", Step::Verb::remove, kube::ref(*seen.pod)});
    } else if (pod.deletion_grace_period_seconds.value_or(0) > 0 &&
               is_past(*pod.deletion_timestamp + seen.limits.stuck_after)) {
      own_steps.push_back({"abandon pod",
                           Step::Verb::force_remove,
                           kube::ref(*seen.pod),
                           {},
                           {{kube::Notice::Type::warning, "PodAbandoned", "DeletePod",
                             "the pod's node did not confirm its end, so it was removed"}}});
    }
  }

  void write_status(const api::EvalStatus& wanted, std::vector<kube::Notice> notices = {}) {
    auto step = status_step(*seen.job, wanted);
    if (!step) return;
    step->notices = std::move(notices);
    own_steps.push_back(std::move(*step));
  }

  // One patch for the finalizer, the record and `suspend`, if any of them has to change.
  void write_job(const Record& record, std::optional<bool> suspend = std::nullopt) {
    const api::LMEvalJob& job = *seen.job;
    Step step{"update job", Step::Verb::patch, kube::ref(job)};
    const bool flips = suspend && *suspend != job.spec.suspend;
    if (flips) object_in(step.body, "spec")["suspend"] = *suspend;
    const auto annotate = [&](std::string_view key, const std::string& value) {
      if (kube::value_of(job.metadata.annotations, key) != value)
        metadata_in(step.body, "annotations")[key] = value;
    };
    annotate(marks::record, record.text());
    annotate(api::eval_marks::scheduled_generation,
             std::to_string(job.metadata.generation + (flips ? 1 : 0)));
    if (!std::ranges::contains(job.metadata.finalizers, api::eval_marks::finalizer)) {
      std::vector<std::string> finalizers = job.metadata.finalizers;
      finalizers.emplace_back(api::eval_marks::finalizer);
      object_in(step.body, "metadata")["finalizers"] = kube::encode(finalizers);
      step.notices.push_back({kube::Notice::Type::normal, "AttachFinalizer", "AddFinalizer",
                              "the job now waits for its pod when it is deleted"});
    }
    if (!step.body.empty()) own_steps.push_back(std::move(step));
  }

  Plan with_duties() {
    if (out.wants_launch) return std::move(out);
    kueue::Duties duties = kueue::duties_of(claimant, seen.kueue, seen.now);
    for (Steps* part : {&duties.urgent, &own_steps, &duties.routine})
      std::ranges::move(*part, std::back_inserter(out.steps));
    return std::move(out);
  }

  const Observed& seen;
  kueue::Claimant claimant;
  Steps own_steps;
  Plan out;
};

Plan plan_farewell(const Observed& seen) {
  Pass pass(seen);
  const bool is_left_over = !seen.job && seen.pod && seen.pod->metadata.deletion_timestamp &&
                            seen.pod->metadata.labels.contains(marks::watched) &&
                            !job_uid_of(*seen.pod).empty();
  if (pass.owns_pod() || is_left_over) pass.stop_pod();
  if (!seen.job) return pass.with_duties();
  // It stays until its quota is free, since nothing else would bring Drover back to that.
  const bool holds_workload = std::ranges::any_of(seen.kueue.workloads, [](const auto& each) {
    return std::ranges::contains(each->metadata.finalizers, kueue::finalizer);
  });
  std::vector<std::string> others = seen.job->metadata.finalizers;
  if (!holds_workload && std::erase(others, api::eval_marks::finalizer) > 0) {
    Step step{"let job go", Step::Verb::patch, kube::ref(*seen.job)};
    object_in(step.body, "metadata")["finalizers"] = kube::encode(others);
    step.notices.push_back({kube::Notice::Type::normal, "DetachFinalizer", "RemoveFinalizer",
                            "the job is being deleted"});
    pass.own_steps.push_back(std::move(step));
  }
  return pass.with_duties();
}

// The record comes last: until it is written, the next pass does all of this again.
Plan plan_new_run(const Observed& seen) {
  Pass pass(seen);
  const api::EvalStatus& status = seen.job->status;
  if (pass.owns_pod()) pass.stop_pod();
  if (!status.state.empty() && status.state != state::cancelled) {
    pass.write_status(
        {.state = std::string(state::fresh), .reason = std::string(api::eval_reason::none)},
        {{kube::Notice::Type::normal, "Rerun", "Restart",
          Record::of(*seen.job) || is_finished(status)
              ? "the job was edited, so it runs again"
              : "the job was left unfinished, so it starts again"}});
  }
  pass.write_job(Record::begin(*seen.job));
  pass.out.steps = std::move(pass.own_steps);
  return std::move(pass.out);
}

Plan plan_rest(const Observed& seen) {
  Pass pass(seen);
  const api::LMEvalJob& job = *seen.job;
  pass.claimant.job = &job;
  const bool succeeded = job.status.reason == api::eval_reason::succeeded;
  pass.claimant.outcome = {succeeded ? "Succeeded" : "Failed", job.status.message};
  if (pass.owns_pod() && (!seen.pod->has_ended() || seen.pod->metadata.deletion_timestamp)) {
    // A container that was injected beside the harness can keep the pod, and its GPU, for ever.
    const auto& end = main_state(*seen.pod).terminated;
    const WallTime since = job.status.complete_time.value_or(WallTime());
    if (!end && !seen.pod->metadata.deletion_timestamp) {
      // The cache may have yet to show its end, and then its log is worth keeping.
      pass.own_steps.push_back(
          {"delete unchanged pod", Step::Verb::remove_unchanged, kube::ref(*seen.pod)});
      pass.look_again(seen.now + 1s);
    } else if (seen.pod->metadata.deletion_timestamp ||
               pass.is_past(since + seen.limits.stuck_after * 2)) {
      pass.stop_pod();
    }
  }
  const auto& claim = seen.resume_claim;
  if (claim && is_controlled_by(claim->metadata, job.metadata.uid) &&
      !claim->metadata.deletion_timestamp)
    pass.own_steps.push_back({"delete cache", Step::Verb::remove, kube::ref(*claim), {}, {}, true});
  pass.write_status(job.status);
  // A short run can end before the write that follows its admission has landed.
  const bool has_run = succeeded || (pass.owns_pod() && seen.pod->has_ended());
  if (const auto record = Record::of(job);
      record && has_run && job.spec.suspend && !kueue::queue_of(job).empty())
    pass.write_job(*record, false);
  return pass.with_duties();
}

// A job that is not Complete. Where a method gives no Phase, the status stays as it is.
class RunPass : Pass {
 public:
  RunPass(const Observed& observed, Record record)
      : Pass(observed),
        job_(*seen.job),
        record_(std::move(record)),
        limits_(limits_of(job_, seen.limits)),
        pod_(current_pod(seen)) {
    claimant.job = &job_;
    claimant.run = record_.run;
    if (pod_ != nullptr) {
      fate_ = fate_of(*pod_);
      claimant.pod_ready =
          fate_.kind == Fate::Kind::running && kube::is_true(pod_->status.conditions, "Ready");
    }
    if (!kueue::queue_of(job_).empty() && seen.kueue.state == kueue::View::State::ready)
      standing_ = kueue::standing_of(job_, record_.run, seen.kueue);
  }

  Plan decide() {
    const Record before = record_;
    const std::optional<Phase> phase = advance();
    if (phase) report(*phase);
    std::optional<bool> suspend;
    if (standing_ && standing_->workload != nullptr && !claimant.outcome)
      suspend = standing_->kind != Standing::admitted;
    write_job(record_, suspend);
    // Once the status has moved on, nothing would say that there was a pod to count.
    if (record_ != before) std::ranges::rotate(own_steps, own_steps.end() - 1);
    return with_duties();
  }

 private:
  Limits limits() const { return limits_.value_or(seen.limits); }
  bool fate_is(Fate::Kind kind) const { return pod_ != nullptr && fate_.kind == kind; }
  bool has_live_pod() const { return pod_ != nullptr && fate_.kind != Fate::Kind::lost; }

  std::optional<Phase> advance() {
    if (is_cancelled(job_)) return Phase{state::complete, "Cancelled", "the job was cancelled"};
    if (fate_is(Fate::Kind::succeeded)) return succeed();
    if (fate_is(Fate::Kind::failed)) return failure(fate_.cause, fate_.message);
    if (standing_ && standing_->kind == Standing::finished)
      return failure("WorkloadFinished", "its Workload has ended: " + standing_->message);
    if (model_has_changed()) return start_over();
    if (const auto why = hold()) return suspend(*why);
    if (has_live_pod()) return follow();
    if (is_under_way(job_.status)) return lose(pod_ ? fate_.message : "it is gone");
    if (owns_pod()) {
      stop_pod();
      return job_.status.state == state::fresh
                 ? std::nullopt
                 : std::optional(Phase{state::fresh, "Pending", "waiting for the last pod to end"});
    }
    if (record_.retry_at && !is_past(*record_.retry_at)) return std::nullopt;
    return launch();
  }

  // The quota need not wait for the log.
  std::optional<Phase> succeed() {
    claimant.outcome = {"Succeeded", fate_.message};
    if (!seen.log_done) return std::nullopt;
    if (seen.progress != nullptr && !seen.progress->results.empty())
      return Phase{state::complete, fate_.cause, fate_.message, seen.progress->results};
    return Phase{state::complete, fate_.cause,
                 fmt::format("{} (the pod's log gave no results, so {})", fate_.message,
                             fate_.scores.empty() ? "they are only on its output volume"
                                                  : "these are only the scores"),
                 fate_.scores};
  }

  bool model_has_changed() const {
    if (pod_ == nullptr || (!has_live_pod() && !is_under_way(job_.status))) return false;
    const std::string_view then = kube::value_of(pod_->metadata.annotations, marks::model);
    return !then.empty() && !seen.model_identity.empty() && then != seen.model_identity;
  }

  // It would otherwise score a mixture of two models.
  Phase start_over() {
    if (is_under_way(job_.status)) count_time();
    ++record_.spoiled;
    stop_pod();
    return {state::fresh, "ModelChanged", "the model has changed, so the job starts again", "",
            true};
  }

  // Why it may have no pod.
  std::optional<Phase> hold() const {
    if (kueue::queue_of(job_).empty()) {
      if (!job_.spec.suspend) return std::nullopt;
      return Phase{state::suspended, "Suspended", "the job is suspended"};
    }
    // Quota that was granted is not taken back by Kueue's absence.
    if (standing_ ? standing_->kind == Standing::admitted : has_live_pod()) return std::nullopt;
    return Phase{state::suspended, "Queued",
                 standing_ ? standing_->message
                           : fmt::format("waiting for the queue {}: {}", kueue::queue_of(job_),
                                         seen.kueue.problem)};
  }

  std::optional<Phase> suspend(const Phase& why) {
    if (is_under_way(job_.status)) count_time();
    if (owns_pod()) {
      stop_pod();
      return why;
    }
    if (!standing_ || standing_->kind != Standing::unqueued) return why;
    if (is_under_way(job_.status)) return why;
    const auto ready = prepare();
    if (!ready) return ready.error();
    auto manifest = kueue::manifest(job_, record_.run, (*ready)->pod, seen.kueue);
    if (!manifest)
      return Phase{state::suspended, "CannotQueue", manifest.error().message, "", true};
    claimant.wanted = std::move(*manifest);
    return std::nullopt;  // The next pass has more to say.
  }

  bool is_counted() const {
    return record_.counted && record_.counted == job_.status.last_schedule_time;
  }

  void count_time() {
    if (is_counted()) return;
    record_.counted = job_.status.last_schedule_time;
    const auto used = std::chrono::floor<std::chrono::seconds>(
        seen.now - job_.status.last_schedule_time.value_or(seen.now));
    record_.seconds += std::max(used, 0s).count();
  }

  Phase lose(const std::string& why) {
    out.loses_pod = true;
    if (!is_counted() && record_.lost >= limits().retries) {
      return failure("RetriesExhausted",
                     fmt::format("the pod was lost, and the job has had its {} retries: {}",
                                 limits().retries, why));
    }
    if (!is_counted()) {
      count_time();
      ++record_.lost;
      record_.retry_at =
          std::chrono::floor<std::chrono::seconds>(seen.now + pause_after_losses(record_.lost));
    }
    if (owns_pod()) stop_pod();
    return {state::fresh, "PodMissing",
            fmt::format("the pod was lost, so retry {} of {} follows: {}", record_.lost,
                        limits().retries, why),
            "", true};
  }

  Phase follow() {
    const WallTime created = pod_->metadata.creation_timestamp.value_or(seen.now);
    const Duration timeout = limits().timeout;
    if (timeout > 0s && is_past(created + timeout - std::chrono::seconds(record_.seconds))) {
      return failure("TimedOut", fmt::format("the job timed out after {}; its last state was: {}",
                                             format_duration(timeout), activity()));
    }
    const bool is_stalled = fate_.kind == Fate::Kind::stalled;
    const WallTime deadline = pod_->status.start_time.value_or(created) + limits().start_deadline;
    if (is_stalled && is_past(deadline)) return failure(fate_.cause, fate_.message);
    const auto& cache = seen.resume_claim;
    if (fate_.kind == Fate::Kind::stranded && cache &&
        is_controlled_by(cache->metadata, job_.metadata.uid) && is_past(deadline)) {
      own_steps.push_back({"delete cache", Step::Verb::remove, kube::ref(*cache)});
      return lose("no node could reach its cached answers, which are given up");
    }
    return {fate_.kind == Fate::Kind::running ? state::running : state::scheduled, fate_.cause,
            limits_ ? activity() : fmt::format("{} ({})", activity(), limits_.error().message), "",
            is_stalled};
  }

  std::string activity() const {
    const bool has_news = seen.progress != nullptr && !seen.progress->activity.empty();
    return has_news ? seen.progress->activity : fate_.message;
  }

  Phase block(const std::string& why) {
    out.is_blocked = true;
    const WallTime since = seen.blocked_since.value_or(seen.now);
    // A ResourceQuota is a queue of sorts, in which the wait can be long.
    if (!why.contains("exceeded quota") && is_past(since + limits().start_deadline)) {
      return failure("CannotStart", fmt::format("the job could not start within {}: {}",
                                                format_duration(limits().start_deadline), why));
    }
    look_again(seen.now + std::clamp<Duration>((seen.now - since) / 4, 1s, 15s));
    return {state::fresh, "Blocked", "the job cannot start yet: " + why, "", true};
  }

  // Before quota is taken, and again before each pod.
  std::expected<const Launch*, std::optional<Phase>> prepare() {
    const auto stop = [](std::optional<Phase> phase) { return std::unexpected(std::move(phase)); };
    if (!limits_) return stop(block(limits_.error().message));
    if (const auto& refusal = seen.refusal) {
      if (refusal->is_final) return stop(failure("InvalidSpec", refusal->message));
      if (!is_past(refusal->retry_at)) return stop(block(refusal->message));
      out.is_blocked = true;
    }
    if (!seen.launch) {
      out.wants_launch = true;
      return stop(std::nullopt);
    }
    const Launch& launch = *seen.launch;
    if (launch.objection) return stop(failure(launch.objection->reason, launch.objection->message));
    if (!launch.obstacle.empty()) return stop(block(launch.obstacle));
    out.steps = launch.groundwork;
    return &launch;
  }

  std::optional<Phase> launch() {
    const auto ready = prepare();
    if (!ready) return ready.error();
    Result<boost::json::object> pod = (*ready)->pod;
    if (standing_) {
      claimant.outgrown = !kueue::covers(*standing_->workload, *pod);
      if (claimant.outgrown) return std::nullopt;
      pod = kueue::place(std::move(*pod), *standing_->workload, *seen.kueue.catalog);
      if (!pod && pod.error().cause == Cause::not_found) return block(pod.error().message);
      if (!pod) return failure("FailedToStart", "it cannot be placed: " + pod.error().message);
    }
    metadata_in(*pod, "annotations")[marks::run] = record_.run;
    own_steps.push_back({"create pod",
                         Step::Verb::create,
                         {Pod::resource, kube::key_of(job_)},
                         std::move(*pod),
                         (*ready)->notices});
    return std::nullopt;  // The status follows the pod, here as after a crash.
  }

  std::optional<kube::Condition> admission() const {
    if (kueue::queue_of(job_).empty()) return std::nullopt;
    if (!standing_) return kube::Condition{"Admitted", "False", "NoKueue", seen.kueue.problem};
    if (standing_->kind == Standing::admitted)
      return kube::Condition{"Admitted", "True", "Admitted", standing_->message};
    if (!claimant.outcome)
      return kube::Condition{"Admitted", "False", "Queued", standing_->message};
    const kube::Condition* last = kube::find_condition(job_.status.conditions, "Admitted");
    return last != nullptr ? std::optional(*last) : std::nullopt;
  }

  void report(const Phase& phase) {
    if (phase.is_final() && !claimant.outcome)
      claimant.outcome = {phase.cause == "FailedToStart" ? phase.cause : "Failed", phase.message};
    const api::EvalStatus wanted = status_for(seen, phase, pod_, admission());
    const bool is_only_progress = phase.state == state::running && job_.status.state == phase.state;
    if (is_only_progress && status_step(job_, wanted) && !is_past(seen.progress_due)) return;
    out.starts_run = wanted.last_schedule_time && !job_.status.last_schedule_time;
    if (phase.is_final()) out.ends_as = wanted.reason;
    write_status(wanted, notices_for(job_, phase, wanted));
  }

  const api::LMEvalJob& job_;
  Record record_;
  Result<Limits> limits_;
  const Pod* pod_;
  Fate fate_;
  std::optional<kueue::Standing> standing_;  // Only for a queued job, while Kueue can be used.
};

}  // namespace

const Pod* current_pod(const Observed& seen) {
  if (!seen.job || !seen.pod || !is_controlled_by(seen.pod->metadata, seen.job->metadata.uid))
    return nullptr;
  const auto record = Record::of(*seen.job);
  return record && kube::value_of(seen.pod->metadata.annotations, marks::run) == record->run
             ? seen.pod.get()
             : nullptr;
}

Plan plan(const Observed& seen) {
  if (!seen.job) return plan_farewell(seen);
  const api::LMEvalJob& job = *seen.job;
  if (!kueue::queue_of(job).empty() && seen.kueue.state == kueue::View::State::unknown) return {};
  if (job.metadata.deletion_timestamp) return plan_farewell(seen);
  if (needs_new_run(job)) return plan_new_run(seen);
  auto record = Record::of(job);
  if (!record || is_finished(job.status)) return plan_rest(seen);
  return RunPass(seen, std::move(*record)).decide();
}

}  // namespace drover::evaluation
