#pragma once

#include <boost/json.hpp>
#include <fmt/ranges.h>

#include "base/yaml.h"
#include "evaluation/marks.h"
#include "evaluation/plan.h"
#include "evaluation/record.h"

namespace drover::evaluation {

inline boost::json::value from_yaml(std::string_view text) { return yaml::parse(text).value(); }

// As the API server applies a merge patch.
inline void merge_into(boost::json::value& target, const boost::json::value& patch) {
  if (!patch.is_object()) {
    target = patch;
    return;
  }
  if (!target.is_object()) target.emplace_object();
  for (const auto& each : patch.get_object()) {
    if (each.value().is_null()) {
      target.get_object().erase(each.key());
    } else {
      merge_into(target.get_object()[each.key()], each.value());
    }
  }
}

// A job whose run has begun, and what is around it. Each method takes a merge patch in YAML, and
// gives a copy. The time is 12:00.
class Scene {
 public:
  Scene() {
    job_ = from_yaml(R"(
metadata:
  {name: demo, namespace: team, uid: job-1, resourceVersion: run-1, generation: 1,
   finalizers: [trustyai.opendatahub.io/lmes-finalizer],
   annotations: {trustyai.opendatahub.io/last-scheduled-generation: "1"}}
spec: {model: hf, taskList: {taskNames: [sums]}})");
    *this = record("{}");
  }

  Scene job(std::string_view patch) const {
    return with([&](Scene& it) { merge_into(it.job_, from_yaml(patch)); });
  }
  Scene annotated(std::string_view pairs) const {
    return job(fmt::format("{{metadata: {{annotations: {}}}}}", pairs));
  }
  Scene record(std::string_view patch) const {
    boost::json::value made =
        kube::encode(Record::begin(kube::decode<api::LMEvalJob>(job_).value()));
    merge_into(made, from_yaml(patch));
    return with([&](Scene& it) {
      metadata_in(it.job_.as_object(), "annotations")[marks::record] = boost::json::serialize(made);
    });
  }
  Scene state(std::string_view name, std::string_view reason = "NoReason") const {
    return job(
        fmt::format("status: {{state: {}, reason: {}, lastScheduleTime: '2030-01-01T11:00:00Z'}}",
                    name, reason));
  }
  Scene without_job() const {
    return with([](Scene& it) { it.job_ = nullptr; });
  }

  // By default it is the job's, of this run, and an hour old.
  Scene pod(std::string_view patch = "{}") const {
    return with([&](Scene& it) {
      if (it.pod_.is_null()) it.pod_ = child("demo");
      merge_into(it.pod_, from_yaml(patch));
    });
  }
  Scene main(std::string_view phase, std::string_view state) const {
    return pod(fmt::format("status: {{phase: {}, containerStatuses: [{{name: main, state: {}}}]}}",
                           phase, state));
  }
  Scene running() const {
    return state("Running")
        .main("Running", "{running: {}}")
        .pod("status: {conditions: [{type: Ready, status: 'True'}]}");
  }
  Scene exited(int code) const {
    return main(code == 0 ? "Succeeded" : "Failed",
                fmt::format("{{terminated: {{exitCode: {}}}}}", code));
  }
  Scene terminating(std::string_view due = "12:00:20") const {
    return pod(fmt::format(
        "metadata: {{deletionTimestamp: '2030-01-01T{}Z', deletionGracePeriodSeconds: 30}}", due));
  }

  Scene queued() const {
    return job("metadata: {labels: {kueue.x-k8s.io/queue-name: evals}}").seeing([](Observed& seen) {
      seen.kueue.state = kueue::View::State::ready;
    });
  }
  Scene workload(std::string_view patch = "{}") const {
    return with([&](Scene& it) {
      if (it.workload_.is_null()) {
        it = it.queued();
        it.workload_ = child("lmevaljob-demo");
        merge_into(it.workload_, from_yaml(R"(
metadata: {finalizers: [kueue.x-k8s.io/resource-in-use]}
spec: {queueName: evals, podSets: [{name: main, template: {spec: {containers: [{name: main}]}}}]})"));
        it = it.condition("PodsReady", false, "WaitForStart");
      }
      merge_into(it.workload_, from_yaml(patch));
    });
  }
  Scene condition(std::string_view type, bool holds, std::string_view reason = "Because") const {
    return workload().with([&](Scene& it) {
      boost::json::object& status = object_in(it.workload_.as_object(), "status");
      auto all = kube::decode<kube::Conditions>(array_in(status, "conditions")).value();
      kube::set_condition(all, {std::string(type), holds ? "True" : "False", std::string(reason)},
                          noon() - 1h);
      status["conditions"] = kube::encode(all);
    });
  }
  Scene admitted() const {
    return workload("status: {admission: {podSetAssignments: [{}]}}")
        .condition("QuotaReserved", true)
        .condition("Admitted", true);
  }

  Scene seeing(std::function<void(Observed&)> change) const {
    return with([&](Scene& it) { it.changes_.push_back(std::move(change)); });
  }

  Plan planned() const {
    static const kueue::Catalog catalog;
    Observed seen{.job = stored<api::LMEvalJob>(job_), .pod = stored<Pod>(pod_), .now = noon()};
    seen.kueue.catalog = &catalog;
    seen.log_done = true;
    if (auto found = stored<kueue::Workload>(workload_)) seen.kueue.workloads.push_back(found);
    for (const auto& change : changes_) change(seen);
    if (Plan first = plan(seen); !first.wants_launch) return first;
    seen.launch = {.pod = from_yaml("spec: {containers: [{name: main}]}").as_object()};
    return plan(seen);
  }

  // The scene after its plan's patches.
  Scene next() const {
    return with([&](Scene& it) {
      for (const Step& step : planned().steps) {
        if (step.verb != Step::Verb::patch && step.verb != Step::Verb::patch_status) continue;
        merge_into(step.target.resource.group == kueue::group ? it.workload_ : it.job_, step.body);
        if (step.purpose == "update job" && step.body.contains("spec"))
          ++it.job_.at_pointer("/metadata/generation").as_int64();
      }
    });
  }

  // The purposes of the steps, with the new state and its cause for that which writes the status.
  std::string writes() const {
    std::vector<std::string> words;
    for (const Step& step : planned().steps) {
      words.emplace_back(step.purpose);
      if (step.purpose != "write status") continue;
      const auto status = kube::decode<api::EvalStatus>(step.body.at("status")).value();
      const kube::Condition* complete = kube::find_condition(status.conditions, "Complete");
      words.back() = complete ? fmt::format("{}/{}", status.state, complete->reason) : status.state;
    }
    return fmt::to_string(fmt::join(words, ", "));
  }

  api::LMEvalJob the_job() const { return *stored<api::LMEvalJob>(job_); }
  kueue::Workload the_workload() const { return *stored<kueue::Workload>(workload_); }
  static WallTime noon() { return parse_timestamp("2030-01-01T12:00:00Z").value(); }

  static boost::json::value child(std::string_view name) {
    boost::json::value made = from_yaml(R"(
metadata:
  namespace: team
  uid: child-1
  creationTimestamp: '2030-01-01T11:00:00Z'
  labels: {drover.dev/evaluation: demo}
  annotations: {drover.dev/evaluation-run: run-1}
  ownerReferences: [{kind: LMEvalJob, name: demo, uid: job-1, controller: true}])");
    made.set_at_pointer("/metadata/name", name);
    return made;
  }

  template <class T>
  static std::shared_ptr<const T> stored(const boost::json::value& object) {
    return object.is_null() ? nullptr : std::make_shared<const T>(kube::decode<T>(object).value());
  }

 private:
  Scene with(const std::function<void(Scene&)>& change) const {
    Scene copy = *this;
    change(copy);
    return copy;
  }

  boost::json::value job_;
  boost::json::value pod_;
  boost::json::value workload_;
  std::vector<std::function<void(Observed&)>> changes_;
};

struct PlanCase {
  std::string_view name;
  Scene scene;
  std::string_view writes;
};

}  // namespace drover::evaluation
