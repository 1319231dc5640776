#include "api/quality_gate.h"

#include "kube/crd.h"

namespace drover::kube {
template const Codec& codec_of<api::GateStatus>();
template const Codec& codec_of<api::QualityGate>();
}  // namespace drover::kube

namespace drover::api {
namespace {

// What an LMEvalJob's args can hold, less the colon of another namespace's model.
constexpr std::string_view gated_model_pattern = "^[a-zA-Z0-9._/-]+(:[a-zA-Z0-9._/-]+)*$";

}  // namespace

void GateEvaluation::describe(kube::Fields<GateEvaluation>& field) {
  field(&GateEvaluation::chat,
        "Asks through /v1/chat/completions, which suits generation tasks only.");
  field(&GateEvaluation::limit, "How many documents of each task are used; below 1, what fraction.")
      .pattern("^([0-9]+[.]?[0-9]*|[.][0-9]+)$");
  field(&GateEvaluation::num_few_shot, "How many examples each prompt shows.").range(0);
  field(&GateEvaluation::system_instruction, "What comes before each prompt.");
  field(&GateEvaluation::model_args, "More arguments for the harness's back end.")
      .size(0, 64)
      .rule("self.all(arg, arg.name != 'model' && arg.name != 'base_url')",
            "the gate sets model and base_url");
  field(&GateEvaluation::gen_args, "Generation settings that replace the tasks' own.");
  field(&GateEvaluation::allow_online, "Lets the jobs download data, if the cluster does too.");
  field(&GateEvaluation::allow_code_execution,
        "Lets the jobs run code from data and tasks, if the cluster does too.");
  field(&GateEvaluation::pod, "Additions to the jobs' pods, such as OPENAI_API_KEY.");
  field(&GateEvaluation::offline, "Data that was downloaded beforehand.");
}

void GateRollout::describe(kube::Fields<GateRollout>& field) {
  kube::Schema& steps =
      field(&GateRollout::steps,
            "The candidate's shares of the traffic, in percent. Without 100, it stays at the last.")
          .defaulted()
          .size(1, 100);
  steps.leaf_keywords["minimum"] = 1;
  steps.leaf_keywords["maximum"] = 100;
  steps.rule("self.isSorted()", "the steps must rise");
  field(&GateRollout::step_duration, "The least time that a step lasts.").defaulted();
  field(&GateRollout::min_requests, "How many requests the candidate must have in each step.")
      .defaulted()
      .range(0);
  field(&GateRollout::max_error_rate_increase,
        "By how much the candidate's share of failed requests may exceed the baseline's.")
      .defaulted()
      .range(0, 1);
}

void GateSpec::describe(kube::Fields<GateSpec>& field) {
  field.whole().rule("self.model != self.candidate",
                     "the candidate must differ from the model; to go back to it, delete the gate");
  field(&GateSpec::model, "The name that clients send, of a model or adapter in this namespace.")
      .required()
      .length(1, 253)
      .pattern(gated_model_pattern)
      .rule("self == oldSelf", "the model cannot be changed");
  field(&GateSpec::candidate, "The model or adapter that is to take over. Edit it for the next.")
      .required()
      .length(1, 253)
      .pattern(gated_model_pattern);
  field(&GateSpec::pool,
        "The InferencePool that gets the model's requests, if that is not evident.")
      .length(0, 253);
  field(&GateSpec::tasks, "The harness's tasks, or those of `datasets`.")
      .required()
      .size(1, 100)
      .pattern("^[a-zA-Z0-9._][a-zA-Z0-9._-]*$");
  field(&GateSpec::datasets, "ConfigMaps whose keys, such as sums.csv, are tasks of your own.")
      .size(0, 64)
      .pattern("^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$");
  field(&GateSpec::metrics,
        "Which scores count, as `acc` or `exact_match,strict-match`. By default all.")
      .size(0, 100);
  field(&GateSpec::max_drop,
        "How much worse any score may be, in its own unit: 0.02 is two points of accuracy. "
        "Below 0, the candidate must be better.")
      .required();
  field(&GateSpec::evaluation, "How both are evaluated.");
  field(&GateSpec::rollout, "How traffic shifts.");
}

void Measured::describe(kube::Fields<Measured>& field) {
  field(&Measured::value, "The number.");
  field(&Measured::standard_error, "Its standard error, if the harness gives one.");
}

void GateScore::describe(kube::Fields<GateScore>& field) {
  field(&GateScore::task, "The task.");
  field(&GateScore::metric, "The metric, with its filter if it has one.");
  field(&GateScore::baseline, "The score of what serves now.");
  field(&GateScore::candidate, "The candidate's.");
  field(&GateScore::drop, "How much worse the candidate is. Below 0, it is better.");
  field(&GateScore::passed, "Whether that is within maxDrop.");
}

void RequestCounts::describe(kube::Fields<RequestCounts>& field) {
  field(&RequestCounts::requests, "Those that have ended.");
  field(&RequestCounts::failed, "Those of them with a status of 400 or more, or a broken answer.");
}

void GateTraffic::describe(kube::Fields<GateTraffic>& field) {
  field(&GateTraffic::candidate, "The candidate's requests in this step.");
  field(&GateTraffic::baseline, "The baseline's in this step.");
  field(&GateTraffic::earlier_baseline, "The baseline's in the steps before.");
}

void GateStatus::describe(kube::Fields<GateStatus>& field) {
  field(&GateStatus::phase, "How far the candidate has come.");
  field(&GateStatus::message, "What it waits for, or why it stopped.");
  field(&GateStatus::serving, "The last candidate that was promoted, and so the next baseline.");
  field(&GateStatus::weight, "The candidate's share of the traffic, in percent.");
  field(&GateStatus::step_time, "When it got that share.");
  field(&GateStatus::baseline_job, "The LMEvalJob for the baseline.");
  field(&GateStatus::candidate_job, "The LMEvalJob for the candidate.");
  field(&GateStatus::scores, "The scores that count, those that failed first; at most 100.")
      .atomic();
  field(&GateStatus::traffic, "How requests have ended during the rollout.");
  field(&GateStatus::conditions, "Passed is about the scores, and Promoted about the traffic.")
      .keyed_by({"type"});
  field(&GateStatus::observed_generation, "The generation that this describes.");
}

void QualityGate::describe(kube::Fields<QualityGate>& field) {
  field.whole().doc(
      "Evaluates a candidate beside a served model, and shifts traffic if it passes.");
  field(&QualityGate::spec, "The two models, the tasks and the limits.").required();
  field(&QualityGate::status, "The scores and the rollout.");
}

boost::json::value QualityGate::crd() {
  return kube::make_crd<QualityGate>(
      {.short_names = {"gate"},
       .columns = {{"Model", "string", ".spec.model", "The name that clients send."},
                   {"Candidate", "string", ".spec.candidate", "What is to take over."},
                   {"Phase", "string", ".status.phase", "How far it has come."},
                   {"Weight", "integer", ".status.weight", "Its share, in percent."},
                   {"Message", "string", ".status.message", "Why."}}});
}

}  // namespace drover::api
