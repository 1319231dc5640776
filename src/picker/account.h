#pragma once

#include <cstddef>
#include <optional>

#include "picker/stats.h"
#include "routing/assignment.h"
#include "routing/outcomes.h"
#include "routing/response_scanner.h"

namespace drover::picker {

// One request's entries in the Stats. Destroying it takes back what it added to gauges. Until it is
// opened it records only errors, as is right for a request without a body.
class Account {
 public:
  explicit Account(Stats& stats) : stats_(&stats) {}
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account();

  void open(const RequestLabels& labels, std::size_t request_bytes);

  // Flow control has taken the request, which took it `work`.
  void enter_queue(Duration work);
  void leave_queue(QueueOutcome outcome);  // Does nothing unless it is there.

  void picked(const routing::Assignment& assignment, std::uint32_t prompt_tokens);
  void not_picked();
  void failed(ErrorCode code);  // Only the first counts.
  void failed_at_endpoint(int status);

  void response_piece(std::size_t bytes, bool streamed);
  void completed(const std::optional<routing::Usage>& usage, bool streamed);

  routing::OutcomeEntry watched;  // Open if a watched rewrite chose its model.

 private:
  Stats* stats_;
  RequestSeries* series_ = nullptr;
  Instant start_ = now();
  Instant queued_at_ = never;
  Duration enqueue_work_{};
  Instant first_piece_at_ = never;
  Instant last_piece_at_ = never;
  std::int64_t request_bytes_ = 0;
  std::size_t response_bytes_ = 0;
  bool running_ = false;
  bool failed_ = false;
};

}  // namespace drover::picker
