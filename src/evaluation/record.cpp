#include "evaluation/record.h"

#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "evaluation/marks.h"
#include "evaluation/pods/render.h"
#include "kube/json_text.h"

namespace drover::evaluation {
namespace {

constexpr std::int32_t most_retries = 1000;

std::string_view annotation_of(const api::LMEvalJob& job, std::string_view key) {
  return trim(kube::value_of(job.metadata.annotations, key));
}

}  // namespace

std::optional<Record> Record::of(const api::LMEvalJob& job) {
  const auto record = kube::parse_json(annotation_of(job, marks::record)).and_then([](auto&& read) {
    return kube::decode<Record>(read);
  });
  constexpr std::int64_t ten_years = 315'360'000;
  if (!record || record->job != job.metadata.uid || record->lost < 0 ||
      record->lost > most_retries || record->seconds < 0 || record->seconds > ten_years)
    return std::nullopt;
  return *record;
}

Record Record::begin(const api::LMEvalJob& job) {
  return {.job = job.metadata.uid,
          .run = job.metadata.resource_version,
          .hash = spec_hash(job),
          .datasets = std::string(annotation_of(job, api::eval_marks::datasets)),
          .spoiled = of(job).value_or(Record()).spoiled};
}

std::string Record::text() const { return boost::json::serialize(kube::encode(*this)); }

bool is_finished(const api::EvalStatus& status) {
  return status.state == api::eval_state::complete &&
         (status.complete_time || status.last_schedule_time);
}

bool is_under_way(const api::EvalStatus& status) {
  return status.last_schedule_time &&
         (status.state == api::eval_state::scheduled || status.state == api::eval_state::running);
}

bool needs_new_run(const api::LMEvalJob& job) {
  const std::int64_t known =
      parse_number<std::int64_t>(annotation_of(job, api::eval_marks::scheduled_generation))
          .value_or(job.status.observed_generation);
  const auto record = Record::of(job);
  if (!record)
    return !is_finished(job.status) || job.metadata.generation > std::max<std::int64_t>(known, 1);
  // The hash alone would rerun every job if a later version computed it otherwise.
  const bool touched = job.metadata.generation != known ||
                       record->datasets != annotation_of(job, api::eval_marks::datasets);
  return touched && record->hash != spec_hash(job);
}

bool is_cancelled(const api::LMEvalJob& job) {
  return job.status.state == api::eval_state::cancelled ||
         equals_ignoring_case(annotation_of(job, api::eval_marks::cancel), "true");
}

Result<Limits> limits_of(const api::LMEvalJob& job, Limits limits) {
  const auto mistake = [&](std::string_view key, std::string_view expected) {
    return fail("the annotation {} is {:?}, but must be {}", key,
                truncate(annotation_of(job, key), 40), expected);
  };
  if (const auto text = annotation_of(job, api::eval_marks::timeout); !text.empty()) {
    const auto timeout = text == "0" ? Duration() : parse_duration(text);
    if (!timeout || *timeout < Duration())
      return mistake(api::eval_marks::timeout, "a duration such as 90m, or 0 for none");
    limits.timeout = *timeout;
  }
  if (const auto text = annotation_of(job, api::eval_marks::retries); !text.empty()) {
    const auto retries = parse_number<std::int32_t>(text);
    if (!retries || *retries < 0 || *retries > most_retries)
      return mistake(api::eval_marks::retries, "a number from 0 to 1000");
    limits.retries = *retries;
  }
  const auto cancel = annotation_of(job, api::eval_marks::cancel);
  if (!cancel.empty() && !equals_ignoring_case(cancel, "true") &&
      !equals_ignoring_case(cancel, "false"))
    return mistake(api::eval_marks::cancel, "true or false");
  return limits;
}

}  // namespace drover::evaluation
