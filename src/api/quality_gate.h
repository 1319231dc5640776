#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/lm_eval_job.h"

// Shifts a model's traffic to a candidate that scores well enough. quality_gate.cpp says what each
// field means.
namespace drover::api {

struct GateEvaluation {
  bool chat = false;
  std::string limit;
  std::optional<std::int64_t> num_few_shot;
  std::string system_instruction;
  std::vector<EvalArg> model_args;
  std::vector<EvalArg> gen_args;
  bool allow_online = false;
  bool allow_code_execution = false;
  EvalPod pod;
  std::optional<EvalOffline> offline;

  static void describe(kube::Fields<GateEvaluation>& field);
};
BOOST_DESCRIBE_STRUCT(GateEvaluation, (),
                      (chat, limit, num_few_shot, system_instruction, model_args, gen_args,
                       allow_online, allow_code_execution, pod, offline))

struct GateRollout {
  std::vector<std::int32_t> steps{10, 50, 100};
  Duration step_duration = 5min;
  std::int64_t min_requests = 20;
  double max_error_rate_increase = 0.02;

  static void describe(kube::Fields<GateRollout>& field);
};
BOOST_DESCRIBE_STRUCT(GateRollout, (),
                      (steps, step_duration, min_requests, max_error_rate_increase))

struct GateSpec {
  std::string model;
  std::string candidate;
  std::string pool;
  std::vector<std::string> tasks;
  std::vector<std::string> datasets;
  std::vector<std::string> metrics;
  double max_drop = 0;
  GateEvaluation evaluation;
  GateRollout rollout;

  static void describe(kube::Fields<GateSpec>& field);
};
BOOST_DESCRIBE_STRUCT(GateSpec, (),
                      (model, candidate, pool, tasks, datasets, metrics, max_drop, evaluation,
                       rollout))

struct Measured {
  double value = 0;
  std::optional<double> standard_error;

  static void describe(kube::Fields<Measured>& field);
  bool operator==(const Measured&) const = default;
};
BOOST_DESCRIBE_STRUCT(Measured, (), (value, standard_error))

struct GateScore {
  std::string task;
  std::string metric;
  Measured baseline;
  Measured candidate;
  Measured drop;
  bool passed = false;

  static void describe(kube::Fields<GateScore>& field);
  bool operator==(const GateScore&) const = default;
};
BOOST_DESCRIBE_STRUCT(GateScore, (), (task, metric, baseline, candidate, drop, passed))

struct RequestCounts {
  std::int64_t requests = 0;
  std::int64_t failed = 0;

  static void describe(kube::Fields<RequestCounts>& field);
  bool operator==(const RequestCounts&) const = default;
};
BOOST_DESCRIBE_STRUCT(RequestCounts, (), (requests, failed))

struct GateTraffic {
  RequestCounts candidate;
  RequestCounts baseline;
  RequestCounts earlier_baseline;

  static void describe(kube::Fields<GateTraffic>& field);
  bool operator==(const GateTraffic&) const = default;
};
BOOST_DESCRIBE_STRUCT(GateTraffic, (), (candidate, baseline, earlier_baseline))

enum class GatePhase : std::uint8_t {
  pending,
  evaluating,
  failed,
  rejected,
  shifting,
  rolled_back,
  promoted
};
BOOST_DESCRIBE_ENUM(GatePhase, pending, evaluating, failed, rejected, shifting, rolled_back,
                    promoted)

struct GateStatus {
  GatePhase phase = GatePhase::pending;
  std::string message;
  std::string serving;
  std::int32_t weight = 0;
  std::optional<WallTime> step_time;
  std::string baseline_job;
  std::string candidate_job;
  std::vector<GateScore> scores;
  std::optional<GateTraffic> traffic;
  kube::Conditions conditions;
  std::int64_t observed_generation = 0;

  static void describe(kube::Fields<GateStatus>& field);
  bool operator==(const GateStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(GateStatus, (),
                      (phase, message, serving, weight, step_time, baseline_job, candidate_job,
                       scores, traffic, conditions, observed_generation))

struct QualityGate {
  static constexpr kube::Resource resource{"drover.dev", "v1alpha1", "QualityGate", "qualitygates"};

  kube::ObjectMeta metadata;
  GateSpec spec;
  GateStatus status;

  // What answers for `spec.model` when no rollout is under way.
  const std::string& baseline() const {
    return status.serving.empty() ? spec.model : status.serving;
  }

  static void describe(kube::Fields<QualityGate>& field);
  static boost::json::value crd();
};
BOOST_DESCRIBE_STRUCT(QualityGate, (), (metadata, spec, status))

}  // namespace drover::api

namespace drover::kube {
extern template const Codec& codec_of<api::GateStatus>();
extern template const Codec& codec_of<api::QualityGate>();
}  // namespace drover::kube
