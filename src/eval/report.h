#pragma once

#include <string>
#include <vector>

#include "api/lm_eval_job.h"
#include "api/scores.h"

// What `drover eval` prints about jobs. All of it is pure.
namespace drover::eval {

bool has_ended(const api::LMEvalJob& job);
std::string model_of(const api::LMEvalJob& job);

struct Activity {
  std::string line;   // What it does, or why it waits.
  std::string stage;  // Changes when a line is worth printing anew: with each tenth of a bar.
};
Activity activity_of(const api::LMEvalJob& job, bool with_bar);

// What its conditions say that the user should know, such as a permission that was refused.
std::vector<std::string> warnings_of(const api::LMEvalJob& job);

std::string format_scores(const std::vector<api::Score>& scores);
std::string format_jobs(const std::vector<api::LMEvalJob>& jobs, WallTime time);
boost::json::object job_report(const api::LMEvalJob& job);

// A score to four places, or "-".
std::string format_figure(std::optional<double> figure);

}  // namespace drover::eval
