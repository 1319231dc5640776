#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/eval_report.h"
#include "api/lm_eval_job.h"

namespace drover::evaluation {

// What a pod's log has said so far.
struct Progress {
  void add(api::EvalReport report);

  std::vector<api::ProgressBar> bars;  // The newest 10.
  std::string activity;
  std::vector<api::EvalReport> warnings;  // The first 5.
  std::string results;
  std::size_t reports = 0;
};

// Reads a log, wherever its pieces end. It holds at most one line, and only if that is marked.
class LogReader {
 public:
  void feed(std::string_view piece);
  const Progress& progress() const { return progress_; }

 private:
  Progress progress_;
  std::string line_;
  bool skipping_ = false;
};

}  // namespace drover::evaluation
