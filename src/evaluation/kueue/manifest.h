#pragma once

#include <optional>
#include <string>

#include "api/lm_eval_job.h"
#include "evaluation/kueue/view.h"

// From a job to its Workload.
namespace drover::evaluation::kueue {

// Empty for a job that is not queued.
std::string_view queue_of(const api::LMEvalJob& job);

// The name that Kueue's own library would give it.
std::string workload_name(const kube::ObjectMeta& job);

Result<std::optional<std::int32_t>> time_limit_of(const api::LMEvalJob& job);

// The fields of a Workload's spec, with null for those that it must not have.
Result<boost::json::object> priority_fields(const api::LMEvalJob& job, const View& kueue);

// It fails for a label that is wrong, or names a class that does not exist yet.
Result<boost::json::object> manifest(const api::LMEvalJob& job, std::string_view run,
                                     const boost::json::object& pod, const View& kueue);

// Whether the Workload asks for what this pod would take.
bool covers(const Workload& workload, const boost::json::object& pod);

}  // namespace drover::evaluation::kueue
