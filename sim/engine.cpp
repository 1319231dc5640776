#include "sim/engine.h"

#include <algorithm>

namespace drover::sim {

using State = Sequence::State;

void Engine::add(Sequence& sequence, Instant now) {
  advance(now);
  sequence.state = State::waiting;
  sequence.arrived_ = now;
  waiting_.push_back(sequence);
  ++waiting_count_;
  admit_next(now);
  advance(now);
}

void Engine::abort(Sequence& sequence, Instant now) {
  if (sequence.state == State::unseen || sequence.ended()) return;
  if (sequence.state == State::waiting) {
    sequence.unlink();
    --waiting_count_;
  } else {
    leave_batch(sequence);
  }
  sequence.state = State::aborted;
  ++totals_.aborted;
  if (sequence.on_progress) sequence.on_progress();
  admit_next(now);
}

void Engine::abort_all(Instant now) {
  while (!waiting_.empty()) abort(waiting_.back(), now);
  while (!next_tokens_.empty()) abort(*next_tokens_.begin()->second, now);
}

void Engine::advance(Instant now) {
  while (next_event() <= now) {
    const auto [due, sequence] = *next_tokens_.begin();
    if (sequence->state == State::prefilling) end_prefill(*sequence, due);
    generate(*sequence, due);
    if (sequence->on_progress) sequence->on_progress();
    admit_next(due);
  }
}

Instant Engine::next_event() const {
  return next_tokens_.empty() || paused_since_ != never ? never : next_tokens_.begin()->first;
}

void Engine::pause(Instant now) {
  advance(now);
  paused_since_ = std::min(paused_since_, now);
}

void Engine::resume(Instant now) {
  if (paused_since_ == never) return;
  const Duration lost = now - std::exchange(paused_since_, never);
  for (const auto& [due, sequence] : std::exchange(next_tokens_, {})) {
    sequence->next_token_ = next_tokens_.emplace(due + lost, sequence);
  }
  admit_next(now);
}

void Engine::admit_next(Instant now) {
  if (prefilling_ || paused_since_ != never || running() >= options_.max_batch) return;
  const auto next = std::ranges::find_if(waiting_, [&](const Sequence& candidate) {
    return candidate.adapter.empty() || adapters_.size() < options_.max_loras ||
           adapters_.contains(candidate.adapter);
  });
  if (next == waiting_.end()) return;
  Sequence& sequence = *next;

  // The prompt's last token is always computed, because the first answer comes from it.
  const std::size_t reusable =
      std::min(sequence.blocks.size(), (sequence.prompt_tokens - 1) / options_.block_size);
  const auto hold = cache_.acquire(
      std::span(sequence.blocks).first(reusable),
      divide_up(sequence.prompt_tokens + sequence.output_tokens, options_.block_size));
  if (!hold) return;

  sequence.unlink();
  --waiting_count_;
  if (!sequence.adapter.empty()) ++adapters_[sequence.adapter];
  prefilling_ = true;
  sequence.state = State::prefilling;
  sequence.hold_ = *hold;
  sequence.admitted_ = now;
  sequence.cached_tokens = hold->shared * options_.block_size;
  const auto uncached = static_cast<double>(sequence.prompt_tokens - sequence.cached_tokens);
  const bool takes_time = options_.prefill_rate > 0 && !sequence.prefilled_elsewhere;
  const double seconds = takes_time ? uncached / options_.prefill_rate : 0;
  sequence.next_token_ = next_tokens_.emplace(now + from_seconds(seconds), &sequence);
}

void Engine::end_prefill(Sequence& sequence, Instant now) {
  prefilling_ = false;
  sequence.state = State::decoding;
  sequence.first_token_ = now;
  const std::size_t first_new = cache_.publish(sequence.blocks, sequence.hold_);
  if (sequence.on_stored && first_new < sequence.blocks.size()) sequence.on_stored(first_new);
  totals_.prompt_tokens += sequence.prompt_tokens;
  totals_.cached_tokens += sequence.cached_tokens;
  totals_.step_size.observe(sequence.prompt_tokens - sequence.cached_tokens);
  totals_.first_token.observe(to_seconds(now - sequence.arrived_));
}

void Engine::generate(Sequence& sequence, Instant now) {
  const Duration gap =
      options_.decode_time + options_.decode_growth * static_cast<long>(running() - 1);
  const std::size_t left = sequence.output_tokens - sequence.generated;
  const std::size_t made = gap == 0s ? left : std::min<std::size_t>(left, 1);
  sequence.generated += made;
  totals_.generated_tokens += made;
  if (left > 1) totals_.between_tokens.observe(to_seconds(gap), std::min(made, left - 1));

  if (made < left) {
    auto entry = next_tokens_.extract(sequence.next_token_);
    entry.key() = now + gap;
    sequence.next_token_ = next_tokens_.insert(std::move(entry));
    return;
  }
  leave_batch(sequence);
  sequence.state = State::finished;
  record_finished(sequence, now);
}

void Engine::leave_batch(Sequence& sequence) {
  if (sequence.state == State::prefilling) prefilling_ = false;
  next_tokens_.erase(sequence.next_token_);
  cache_.release(sequence.blocks, sequence.hold_);
  if (!sequence.adapter.empty() && --adapters_[sequence.adapter] == 0) {
    adapters_.erase(sequence.adapter);
  }
}

void Engine::record_finished(const Sequence& sequence, Instant now) {
  ++(sequence.stops_by_itself ? totals_.stopped : totals_.cut_at_length);
  totals_.prompt_size.observe(sequence.prompt_tokens);
  totals_.computed_size.observe(sequence.prompt_tokens - sequence.cached_tokens);
  totals_.output_size.observe(sequence.generated);
  const double decoding = to_seconds(now - sequence.first_token_);
  totals_.end_to_end.observe(to_seconds(now - sequence.arrived_));
  totals_.queue.observe(to_seconds(sequence.admitted_ - sequence.arrived_));
  totals_.inference.observe(to_seconds(now - sequence.admitted_));
  totals_.prefill.observe(to_seconds(sequence.first_token_ - sequence.admitted_));
  totals_.decode.observe(decoding);
  totals_.per_token.observe(
      sequence.generated > 1 ? decoding / static_cast<double>(sequence.generated - 1) : 0.0);
}

}  // namespace drover::sim
