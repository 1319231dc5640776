#pragma once

#include <optional>
#include <string>

#include "api/lm_eval_job.h"
#include "evaluation/options.h"

// A job's annotations: those that its user sets, and the one in which the controller keeps what
// TrustyAI's status has no room for.
namespace drover::evaluation {

// A run lasts from a job's creation or edit until it is Complete, through any number of pods.
struct Record {
  std::string job;  // Its UID, since annotations travel with a copy.
  std::string run;
  std::string hash;
  std::string datasets;
  std::int32_t lost = 0;     // Pods.
  std::int64_t seconds = 0;  // Used by earlier pods.
  std::optional<WallTime> retry_at;
  // Pods, of any run, under which the model changed. Their caches may hold both models' answers.
  std::int64_t spoiled = 0;
  std::optional<WallTime> counted;  // The `lastScheduleTime` of the last pod in those counts.

  static std::optional<Record> of(const api::LMEvalJob& job);
  static Record begin(const api::LMEvalJob& job);
  std::string text() const;

  bool operator==(const Record&) const = default;
};
BOOST_DESCRIBE_STRUCT(Record, (),
                      (job, run, hash, datasets, lost, seconds, retry_at, spoiled, counted))

bool is_finished(const api::EvalStatus& status);
// Whether the status says that there is a pod.
bool is_under_way(const api::EvalStatus& status);

// Whether it is new, edited, or was left unfinished by another operator.
bool needs_new_run(const api::LMEvalJob& job);

bool is_cancelled(const api::LMEvalJob& job);

// With what the job's annotations change.
Result<Limits> limits_of(const api::LMEvalJob& job, Limits limits);

}  // namespace drover::evaluation
