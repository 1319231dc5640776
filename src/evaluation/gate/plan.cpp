#include "evaluation/gate/plan.h"

#include <algorithm>

#include "evaluation/gate/verdict.h"

namespace drover::gate {
namespace {

using enum api::GatePhase;

std::string progress_of(const Side& side) {
  if (side.status.has_succeeded()) return "done";
  if (side.status.state == api::eval_state::running && !side.status.progress_bars.empty())
    return side.status.progress_bars.back().percent;
  return side.status.message.empty() ? "starting" : side.status.message;
}

api::RequestCounts counts_of(const routing::Outcomes& outcomes) {
  return {outcomes.requests, outcomes.failed};
}

std::string rates_in(const Traffic& traffic) {
  return fmt::format("{} of the candidate's {} requests failed, and {} of the baseline's {}",
                     traffic.candidate.failed, traffic.candidate.requests, traffic.baseline.failed,
                     traffic.baseline.requests);
}

class GatePlanner {
 public:
  explicit GatePlanner(const Observed& seen)
      : seen_(&seen), spec_(&seen.gate.spec), plan_{seen.gate.status} {}

  Plan run() && {
    const api::QualityGate& gate = seen_->gate;
    const bool was_edited = gate.status.observed_generation != gate.metadata.generation;
    const bool is_same_trial = gate.status.candidate_job == seen_->candidate.name;
    plan_.status.observed_generation = gate.metadata.generation;
    if (gate.status.serving == spec_->candidate) {
      promote();
    } else if (is_same_trial && !was_edited && gate.status.phase == shifting) {
      shift();
    } else if (!is_same_trial || was_edited || gate.status.phase != rolled_back) {
      evaluate(is_same_trial && gate.status.phase == shifting);
    }
    return std::move(plan_);
  }

 private:
  void set_condition(std::string type, std::string status, std::string reason, std::string text) {
    kube::set_condition(plan_.status.conditions,
                        {std::move(type), std::move(status), std::move(reason), std::move(text),
                         seen_->gate.metadata.generation},
                        seen_->now);
  }

  // A new reason or weight is worth an Event, and a new count or percentage is not.
  void say(api::GatePhase phase, const std::string& reason, std::string message, bool is_trouble) {
    api::GateStatus& status = plan_.status;
    const api::GateStatus& before = seen_->gate.status;
    const kube::Condition* said = kube::find_condition(before.conditions, "Promoted");
    status.phase = phase;
    status.message = std::move(message);
    if (phase != shifting) {
      status.weight = phase == promoted ? 100 : 0;
      status.step_time.reset();
    }
    if (said == nullptr || said->reason != reason || before.weight != status.weight ||
        before.candidate_job != status.candidate_job) {
      plan_.notice = {is_trouble ? kube::Notice::Type::warning : kube::Notice::Type::normal, reason,
                      "Gate", status.message};
    }
    set_condition("Promoted", phase == promoted ? "True" : "False", reason, status.message);
  }

  void say_unjudged(api::GatePhase phase, const std::string& reason, const std::string& message) {
    plan_.status.scores.clear();
    plan_.status.traffic.reset();
    set_condition("Passed", "Unknown", reason, message);
    say(phase, reason, message, phase != evaluating);
  }

  void evaluate(bool is_under_way) {
    api::GateStatus& status = plan_.status;
    status.baseline_job = seen_->baseline.name;
    status.candidate_job = seen_->candidate.name;
    if (const auto& obstacle = seen_->obstacle; obstacle && !is_under_way) {
      say_unjudged(pending, obstacle->reason, obstacle->message);
      return;
    }
    for (const Side* side : {&seen_->candidate, &seen_->baseline}) {
      if (side->status.state != api::eval_state::complete || side->status.has_succeeded()) continue;
      say_unjudged(failed, "EvaluationFailed",
                   fmt::format("delete the LMEvalJob {} to try again; it ended with: {}",
                               side->name, side->status.message));
      return;
    }
    if (!seen_->baseline.status.has_succeeded() || !seen_->candidate.status.has_succeeded()) {
      say_unjudged(
          evaluating, "Evaluating",
          fmt::format("{}: {}; {}: {}", seen_->gate.baseline(), progress_of(seen_->baseline),
                      spec_->candidate, progress_of(seen_->candidate)));
      return;
    }
    follow(judge(*spec_, seen_->baseline.scores, seen_->candidate.scores), is_under_way);
  }

  void follow(const Result<Verdict>& verdict, bool is_under_way) {
    if (!verdict) {
      say_unjudged(failed, "NotComparable", verdict.error().message);
      return;
    }
    plan_.status.scores = verdict->scores;
    const std::string reason = verdict->passed ? "ScoresHold" : "ScoreDropped";
    set_condition("Passed", verdict->passed ? "True" : "False", reason, verdict->message);
    if (!verdict->passed) {
      plan_.status.traffic.reset();
      say(rejected, reason, verdict->message, true);
    } else if (!is_under_way) {
      begin_step(spec_->rollout.steps.front(), {});
    } else if (plan_.status.weight > spec_->rollout.steps.back()) {
      begin_step(spec_->rollout.steps.back(), {});
    } else {
      shift();
    }
  }

  std::string share() const {
    return fmt::format("{} has {}% of the traffic", spec_->candidate, plan_.status.weight);
  }

  void begin_step(std::int32_t weight, const routing::Outcomes& earlier_baseline) {
    api::GateStatus& status = plan_.status;
    status.weight = weight;
    status.step_time = std::chrono::ceil<std::chrono::seconds>(seen_->now);
    status.traffic = {.earlier_baseline = counts_of(earlier_baseline)};
    say(shifting, "Shifting", share(), false);
  }

  void shift() {
    const api::GateRollout& rollout = spec_->rollout;
    api::GateStatus& status = plan_.status;
    const api::RequestCounts earlier = status.traffic.value_or(api::GateTraffic()).earlier_baseline;
    status.traffic = {counts_of(seen_->step.candidate), counts_of(seen_->step.baseline), earlier};
    Traffic whole = seen_->step;
    whole.baseline += {earlier.requests, earlier.failed};
    // A fault that strikes both alike is not the candidate's, so like times are compared if they
    // can be.
    const auto beside_baseline = [&](Traffic traffic) {
      if (traffic.baseline.requests < std::max<std::int64_t>(rollout.min_requests, 1))
        traffic.baseline = whole.baseline;
      return traffic;
    };
    for (const Traffic& traffic : {beside_baseline(seen_->step), beside_baseline(seen_->recent)}) {
      if (!is_surely_worse(traffic, rollout.max_error_rate_increase)) continue;
      say(rolled_back, "RolledBack",
          fmt::format("at {}% of the traffic, {}", status.weight, rates_in(traffic)), true);
      return;
    }
    const kube::Condition* said = kube::find_condition(status.conditions, "Promoted");
    if (const auto& obstacle = seen_->obstacle) {
      say(shifting, obstacle->reason, obstacle->message, true);
    } else if (said != nullptr && said->reason != "Shifting") {
      begin_step(status.weight, whole.baseline);  // It may have had no traffic meanwhile.
    } else if (const std::string wait = reason_to_wait(beside_baseline(seen_->step));
               !wait.empty()) {
      say(shifting, "Shifting", fmt::format("{}, {}", share(), wait), false);
    } else if (status.weight < 100) {
      begin_step(*std::ranges::upper_bound(rollout.steps, status.weight), whole.baseline);
    } else {
      promote();
    }
  }

  // Empty if the step is over.
  std::string reason_to_wait(const Traffic& traffic) {
    const api::GateRollout& rollout = spec_->rollout;
    const api::GateStatus& status = plan_.status;
    if (status.weight < 100 && status.weight >= rollout.steps.back())
      return "and stays there, as spec.rollout.steps has no more";
    const WallTime end = status.step_time.value_or(WallTime()) + rollout.step_duration;
    if (seen_->now < end) {
      plan_.look_again = end - seen_->now;
      return fmt::format("until {} at least", format_timestamp(end));
    }
    if (!seen_->rewrite_is_current) return "once its rewrite is written";
    if (traffic.candidate.requests < rollout.min_requests) {
      return fmt::format("and has had {} of the {} requests that a step needs",
                         traffic.candidate.requests, rollout.min_requests);
    }
    if (!is_no_worse(traffic, rollout.max_error_rate_increase))
      return "and needs more requests to tell: " + rates_in(traffic);
    return "";
  }

  void promote() {
    plan_.status.serving = spec_->candidate;
    if (seen_->gate.status.phase != promoted && seen_->gate.status.serving == spec_->candidate) {
      // The candidate was set back to what serves already, so the last scores are of another.
      plan_.status = {.serving = spec_->candidate,
                      .observed_generation = plan_.status.observed_generation};
    }
    if (const auto& obstacle = seen_->obstacle; obstacle && obstacle->reason != "Rewritten") {
      say(promoted, obstacle->reason, obstacle->message, true);
    } else {
      say(promoted, "Promoted", fmt::format("{} answers for {}", spec_->candidate, spec_->model),
          false);
    }
  }

  const Observed* seen_;
  const api::GateSpec* spec_;
  Plan plan_;
};

}  // namespace

Plan plan(const Observed& seen) { return GatePlanner(seen).run(); }

}  // namespace drover::gate
