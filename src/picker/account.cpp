#include "picker/account.h"

namespace drover::picker {

Account::~Account() {
  leave_queue(QueueOutcome::cancelled);
  if (running_) series_->running.add(-1);
}

void Account::open(const RequestLabels& labels, std::size_t request_bytes) {
  series_ = &stats_->series(labels);
  request_bytes_ = static_cast<std::int64_t>(request_bytes);
  if (!labels.rewrite.empty()) series_->rewrites.add();
}

void Account::enter_queue(Duration work) {
  queued_at_ = now();
  enqueue_work_ = work;
  series_->queued.add();
  series_->queued_bytes.add(request_bytes_);
}

void Account::leave_queue(QueueOutcome outcome) {
  if (queued_at_ == never) return;
  RequestSeries::Queueing& queueing = series_->queueing.at(std::to_underlying(outcome));
  queueing.wait.observe(to_seconds(now() - std::exchange(queued_at_, never)));
  queueing.enqueue.observe(to_seconds(enqueue_work_));
  series_->queued.add(-1);
  series_->queued_bytes.add(-request_bytes_);
  if (outcome == QueueOutcome::cancelled) failed(ErrorCode::service_unavailable);
}

void Account::picked(const routing::Assignment& assignment, std::uint32_t prompt_tokens) {
  running_ = true;
  series_->running.add();
  series_->requests.add();
  series_->request_bytes.observe(static_cast<double>(request_bytes_));
  const routing::Directions& directions = assignment.directions();
  series_->splits.at((directions.prefiller ? 1 : 0) + (directions.encoder ? 2 : 0)).add();
  stats_->count_pick(assignment.endpoint(), *series_);
  stats_->picking.observe(to_seconds(assignment.picking_time()));
  if (prompt_tokens == 0) return;
  series_->estimated_prompt_tokens.add(prompt_tokens);
  series_->estimated_cached_tokens.add(assignment.cached_tokens());
  const double cached = assignment.cached_tokens();
  stats_->hit_ratio.observe(cached / prompt_tokens);
  stats_->hit_bytes.observe(cached * routing::bytes_per_token);
}

void Account::not_picked() { series_->failed_picks.add(); }

void Account::failed(ErrorCode code) {
  if (std::exchange(failed_, true)) return;
  RequestSeries& series =
      series_ != nullptr ? *series_ : stats_->series({.tenant = "default-flow"});
  series.errors.at(std::to_underlying(code)).add();
}

void Account::failed_at_endpoint(int status) {
  if (status >= 500 && series_ != nullptr) series_->server_errors.add();
  failed(ErrorCode::model_server_error);
}

void Account::response_piece(std::size_t bytes, bool streamed) {
  if (!running_ || bytes == 0) return;
  response_bytes_ += bytes;
  const Instant previous = std::exchange(last_piece_at_, now());
  if (previous == never) {
    first_piece_at_ = now();
    (streamed ? series_->first_token_streamed : series_->first_token_whole)
        .observe(to_seconds(now() - start_));
  } else if (streamed) {
    series_->between_chunks.observe(to_seconds(now() - previous));
  }
}

void Account::completed(const std::optional<routing::Usage>& usage, bool streamed) {
  if (!std::exchange(running_, false)) return;
  series_->running.add(-1);
  const double seconds = to_seconds(now() - start_);
  series_->duration.observe(seconds);
  series_->response_bytes.observe(static_cast<double>(response_bytes_));
  if (!usage) return;
  const auto output = static_cast<double>(usage->output_tokens);
  if (usage->prompt_tokens > 0)
    series_->input_tokens.observe(static_cast<double>(usage->prompt_tokens));
  if (usage->cached_tokens)
    series_->cached_tokens.observe(static_cast<double>(*usage->cached_tokens));
  if (output == 0) return;
  series_->output_tokens.observe(output);
  series_->normalized_token_time.observe(seconds / output);
  if (streamed && output > 1)
    series_->token_time.observe(to_seconds(now() - first_piece_at_) / (output - 1));
}

}  // namespace drover::picker
