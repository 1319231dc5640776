#include "evaluation/kueue/duties.h"

#include <algorithm>
#include <limits>

#include "evaluation/kinds.h"
#include "evaluation/kueue/manifest.h"
#include "evaluation/marks.h"

namespace drover::evaluation::kueue {
namespace {

// Of duplicates, one that holds quota is kept.
const Workload* workload_of(const api::LMEvalJob& job, const View& kueue) {
  const Workload* best = nullptr;
  for (const auto& each : kueue.workloads) {
    if (!is_controlled_by(each->metadata, job.metadata.uid)) continue;
    if (best == nullptr || (each->holds_quota() && !best->holds_quota())) best = each.get();
  }
  return best;
}

bool is_current(const Workload& workload, const api::LMEvalJob& job, std::string_view run) {
  const auto& sets = workload.spec.pod_sets;
  const auto& asked = workload.spec.maximum_execution_time_seconds;
  return kube::value_of(workload.metadata.annotations, marks::run) == run && sets.size() == 1 &&
         sets.front().count == 1 && time_limit_of(job).value_or(asked) == asked;
}

kube::Condition condition_of(const Workload& workload, std::string_view type) {
  const kube::Condition* found = kube::find_condition(workload.status.conditions, type);
  return found != nullptr ? *found : kube::Condition();
}

std::string why_waiting(const Workload& workload) {
  const std::string& queue = workload.spec.queue_name;
  const std::string eviction = condition_of(workload, "Evicted").message;
  if (!workload.spec.active) {
    return fmt::format("its Workload {} is deactivated{}{}", workload.metadata.name,
                       workload.is("Evicted") ? ": " : "", workload.is("Evicted") ? eviction : "");
  }
  if (workload.holds_quota()) {
    return workload.is("Evicted")
               ? fmt::format("evicted from the queue {}: {}", queue, eviction)
               : fmt::format("waiting in the queue {} for admission checks", queue);
  }
  const std::string why = condition_of(workload, "QuotaReserved").message;
  return fmt::format("waiting in the queue {}{}{}", queue, why.empty() ? "" : ": ", why);
}

// The writes for one Workload.
class Tender {
 public:
  Tender(const Workload& workload, const View& kueue, WallTime now, Duties& out)
      : workload_(&workload),
        kueue_(&kueue),
        now_(now),
        out_(&out),
        conditions_(workload.status.conditions) {}

  void retire(const Claimant::Outcome& outcome) {
    if (!workload_->is("Finished")) {
      set("Finished", true, outcome.reason, outcome.message);
      write_status("finish workload", out_->urgent);
    }
    let_go(out_->routine);
  }

  void discard() {
    let_go(out_->urgent);
    if (!workload_->metadata.deletion_timestamp)
      out_->urgent.push_back({"delete workload", Step::Verb::remove, kueue_->ref(*workload_)});
  }

  void tend(const Claimant& claimant, const api::LMEvalJob& job) {
    const bool has_pod = claimant.pod_owner == job.metadata.uid;
    const bool is_spent = workload_->metadata.deletion_timestamp || workload_->is("Finished");
    if (claimant.outcome) {
      if (!has_pod) retire(*claimant.outcome);
    } else if (is_spent || claimant.outgrown || !is_current(*workload_, job, claimant.run)) {
      if (!has_pod) renew(claimant, is_spent);
    } else if (workload_->is("Evicted") && workload_->holds_quota()) {
      if (!has_pod) release();
    } else {
      follow_labels(job);
      if (set_pods_ready(claimant.pod_ready)) write_status("report readiness", out_->routine);
    }
  }

 private:
  bool set(std::string type, bool holds, std::string reason, std::string message) {
    return kube::set_condition(conditions_,
                               {std::move(type), holds ? "True" : "False", std::move(reason),
                                std::move(message), workload_->metadata.generation},
                               now_);
  }

  void write_status(std::string_view purpose, Steps& into, boost::json::object status = {}) const {
    status["conditions"] = kube::encode(conditions_);
    into.push_back({purpose, Step::Verb::patch_status, kueue_->ref(*workload_),
                    boost::json::object{{"status", std::move(status)}}});
  }

  void let_go(Steps& into) const {
    std::vector<std::string> others = workload_->metadata.finalizers;
    if (std::erase(others, finalizer) == 0) return;
    Step step{"unpin workload", Step::Verb::patch, kueue_->ref(*workload_)};
    object_in(step.body, "metadata")["finalizers"] = kube::encode(others);
    into.push_back(std::move(step));
  }

  // In place if it can be, which keeps its turn in the queue.
  void renew(const Claimant& claimant, bool is_spent) {
    // One of another operator has no run, and stays as its user left it.
    const std::string_view run = kube::value_of(workload_->metadata.annotations, marks::run);
    const bool is_rerun = !run.empty() && run != claimant.run;
    const bool has_past = !workload_->spec.active || workload_->seconds_run() > 0;
    if (is_spent || workload_->holds_quota() || (is_rerun && has_past)) {
      discard();
      return;
    }
    if (!claimant.wanted) return;
    Step step{"update workload", Step::Verb::patch, kueue_->ref(*workload_)};
    step.body["spec"] = claimant.wanted->at("spec");
    metadata_in(step.body, "annotations")[marks::run] = claimant.run;
    out_->urgent.push_back(std::move(step));
  }

  // Kueue admits nothing in its place until this is written.
  void release() {
    const kube::Condition eviction = condition_of(*workload_, "Evicted");
    boost::json::object status;
    status["admission"] = nullptr;
    if (workload_->is("Admitted")) {
      const auto held = std::chrono::floor<std::chrono::seconds>(
          now_ - condition_of(*workload_, "Admitted").last_transition_time);
      status[kueue_->version == new_version ? seconds_run_field : old_seconds_run_field] =
          std::min<std::int64_t>(workload_->seconds_run() + std::max(held, 0s).count(),
                                 std::numeric_limits<std::int32_t>::max());
    }
    set("QuotaReserved", false, "Pending", eviction.message);
    set("Admitted", false, "NoReservation", "The workload holds no quota");
    // Kueue tells by the reason when to queue it again, and knows no longer form of this one.
    set("Requeued", eviction.reason == "Preempted" || eviction.reason == "NodeFailures",
        eviction.reason.starts_with("Deactivated") ? "Deactivated" : eviction.reason,
        eviction.message);
    set_pods_ready(false);
    write_status("release quota", out_->urgent, std::move(status));
  }

  bool set_pods_ready(bool is_ready) {
    const std::string before = condition_of(*workload_, "PodsReady").reason;
    const bool admitted = kube::is_true(conditions_, "Admitted");
    const bool started = admitted && !before.empty() && before != "WaitForStart";
    std::string reason = started ? "WaitForRecovery" : "WaitForStart";
    if (admitted && is_ready) reason = started && before != "Started" ? "Recovered" : "Started";
    if (reason == before) return false;
    return set("PodsReady", admitted && is_ready, std::move(reason),
               admitted && is_ready ? "The pod is ready" : "There is no ready pod");
  }

  void follow_labels(const api::LMEvalJob& job) const {
    const WorkloadSpec& spec = workload_->spec;
    const bool had_class = spec.priority_class_ref.kind == WorkloadClass::resource.kind ||
                           spec.priority_class_source.starts_with(group);
    const std::string had =
        had_class ? spec.priority_class_ref.name + spec.priority_class_name : "";
    const auto wanted = kube::value_of(job.metadata.labels, api::eval_marks::priority_class);
    // With quota reserved, only the name of a WorkloadPriorityClass may change.
    const bool is_frozen = workload_->holds_quota();
    boost::json::object change;
    if (wanted != had && (!is_frozen || (had_class && !wanted.empty())))
      change = priority_fields(job, *kueue_).value_or(change);
    if (!is_frozen && spec.queue_name != queue_of(job)) change["queueName"] = queue_of(job);
    if (change.empty()) return;
    out_->routine.push_back({"follow labels",
                             Step::Verb::patch,
                             kueue_->ref(*workload_),
                             boost::json::object{{"spec", std::move(change)}},
                             {},
                             true});
  }

  const Workload* workload_;
  const View* kueue_;
  WallTime now_;
  Duties* out_;
  kube::Conditions conditions_;
};

}  // namespace

Standing standing_of(const api::LMEvalJob& job, std::string_view run, const View& kueue) {
  using Kind = Standing::Kind;
  const Workload* workload = workload_of(job, kueue);
  const kube::Condition end = workload ? condition_of(*workload, "Finished") : kube::Condition();
  // A success whose pod went before its results were read is run again.
  if (workload == nullptr || workload->metadata.deletion_timestamp ||
      !is_current(*workload, job, run) || (end.status == "True" && end.reason == "Succeeded"))
    return {Kind::unqueued, fmt::format("joining the queue {}", queue_of(job))};
  if (end.status == "True") return {Kind::finished, end.message, workload};
  if (workload->is("Admitted") && !workload->is("Evicted") && workload->spec.active) {
    return {Kind::admitted, fmt::format("admitted by the queue {}", workload->spec.queue_name),
            workload};
  }
  return {Kind::waiting, why_waiting(*workload), workload};
}

Duties duties_of(const Claimant& claimant, const View& kueue, WallTime now) {
  Duties out;
  const api::LMEvalJob* job = claimant.job;
  const Workload* kept = job ? workload_of(*job, kueue) : nullptr;
  for (const auto& each : kueue.workloads) {
    Tender tender(*each, kueue, now, out);
    if (job == nullptr || !is_controlled_by(each->metadata, job->metadata.uid)) {
      if (!is_controlled_by(each->metadata, claimant.pod_owner))
        tender.retire({"OwnerNotFound", "The job was deleted"});
    } else if (each.get() != kept || queue_of(*job).empty()) {
      tender.discard();
    } else {
      tender.tend(claimant, *job);
    }
  }
  if (job != nullptr && kept == nullptr && claimant.wanted) {
    const kube::Ref target{in_version(Workload::resource, kueue.version),
                           {job->metadata.ns, workload_name(job->metadata)}};
    out.urgent.push_back({"create workload",
                          Step::Verb::create,
                          target,
                          *claimant.wanted,
                          {{kube::Notice::Type::normal, "CreatedWorkload", "Queue",
                            fmt::format("created the Workload {}", target.key.name)}}});
  }
  return out;
}

}  // namespace drover::evaluation::kueue
